import assert from "node:assert/strict";
import { test } from "node:test";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { connectHost, ERAS, textOf } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

for (const era of ERAS) {
  test(`a server added by the CLI reaches a ${era} host with one list_changed`, async (t) => {
    const { endpoint } = await remoteServer(t, { era: "handshake", transport: "http" });
    const mcpkeep = new Mcpkeep(t);
    const host = await connectHost(t, era, mcpkeep.command("stdio"));
    assert.ok(!(await host.toolNames()).includes("first_count"));

    // The second round would also count a straggler from the first.
    for (const [earlier, name] of ["first", "second"].entries()) {
      assertState(await mcpkeep.add(name, endpoint), "ready");
      await until("the host hears of the change", () => host.seen.listChanges > earlier);
      assert.ok((await host.toolNames()).includes(`${name}_count`));
      assert.equal(textOf(await host.call(`${name}_count`)), String(earlier + 1));
      assert.equal(host.seen.listChanges, earlier + 1);
    }
  });
}
