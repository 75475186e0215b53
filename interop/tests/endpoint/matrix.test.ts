import { test } from "node:test";
import { KINDS, startServer } from "../../fixtures/sdk/server.ts";
import { ERAS } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";
import { checkToolbox } from "../../harness/toolbox-checks.ts";

for (const era of ERAS) {
  for (const via of ["stdio", "http"]) {
    for (const kind of KINDS) {
      test(`a ${era} host on ${via} uses a ${kind.era} server on ${kind.transport}`, async (t) => {
        const { endpoint: server, journal } = await startServer(t, kind);
        const mcpkeep = new Mcpkeep(t);
        assertState(await mcpkeep.add("box", server), "ready");
        const endpoint = via === "stdio" ? mcpkeep.command("stdio") : await mcpkeep.httpEndpoint();
        await checkToolbox(t, { era, endpoint, prefix: "box_", journal });
      });
    }
  }
}
