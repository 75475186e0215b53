// One client uses one server directly and through each single-server route. Apart from what
// rewrites.ts lists, the client and the server must each see the same messages every time.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { recorded } from "../../fixtures/recorded.ts";
import type { Endpoint, Era } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";
import { comparable, REWRITES } from "./rewrites.ts";
import { SCRIPTS, type Script } from "./scripts.ts";
import { Message, Session } from "./session.ts";

type Route = (mcpkeep: Mcpkeep) => Promise<Endpoint>;

const ROUTES: Record<string, Route> = {
  "stdio --only": async (mcpkeep) => mcpkeep.command("stdio", "--only", "it"),
  "/mcp/AGENT/SERVER": async (mcpkeep) => ({
    url: `${await mcpkeep.serve("--no-auth")}/mcp/default/it`,
  }),
};

async function observe(t: TestContext, script: Script, era: Era, route?: Route) {
  const { server, log } = recorded(t, script.server);
  let endpoint: Endpoint = server;
  if (route) {
    const mcpkeep = new Mcpkeep(t);
    assertState(await mcpkeep.add("it", endpoint), "ready");
    writeFileSync(log, "");
    endpoint = await route(mcpkeep);
  }
  const session = await Session.open(t, era, endpoint);
  await script.run(session);

  const lines = readFileSync(log, "utf8").trim().split("\n");
  const atServer = lines.map((line) => Message.parse(JSON.parse(line)));
  return { host: comparable("host", session.received), server: comparable("server", atServer) };
}

for (const script of SCRIPTS) {
  for (const era of script.eras) {
    test(`${script.name}, with a ${era} host`, async (t) => {
      const direct = await observe(t, script, era);
      for (const [name, route] of Object.entries(ROUTES)) {
        await t.test(`is the same through ${name}`, async (t) => {
          assert.deepEqual(await observe(t, script, era, route), direct);
        });
      }
    });
  }
}

test("the docs list every difference that is allowed", () => {
  const page = readFileSync(join(import.meta.dirname, "../../../docs/endpoint.md"), "utf8");
  const missing = Object.keys(REWRITES).filter((row) => !page.includes(`\n| ${row} | `));
  assert.deepEqual(missing, []);
});
