import assert from "node:assert/strict";
import { test } from "node:test";
import { conformanceServer } from "../../fixtures/conformance/server.ts";
import {
  assertPassed,
  passedIds,
  runServerScenarios,
  scoredScenarios,
} from "../../harness/conformance.ts";
import { ERAS, REVISION } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, Mcpkeep } from "../../harness/mcpkeep.ts";

const SCORED = { handshake: 30, stateless: 37 };

/** Made only of a server that chooses to answer with a stream, where JSON is as good. */
const STREAMS_ONLY = "server-sse-streams-functional";

for (const era of ERAS) {
  test(`the single-server route passes every scored scenario of ${REVISION[era]}`, async (t) => {
    const scenarios = scoredScenarios(era, "server");
    assert.equal(scenarios.length, SCORED[era]);
    const direct = await runServerScenarios(t, era, (await conformanceServer(t, era)).url);

    const mcpkeep = new Mcpkeep(t);
    assertState(await mcpkeep.add("fixture", await conformanceServer(t, era)), "ready");
    const origin = await mcpkeep.serve("--no-auth");
    const relayed = await runServerScenarios(t, era, `${origin}/mcp/default/fixture`);

    // A relay that hid a capability would have checks skipped, not failed.
    for (const scenario of scenarios) {
      const required = passedIds(direct.checksOf(scenario)).filter((id) => id !== STREAMS_ONLY);
      await t.test(scenario, () => assertPassed(relayed.checksOf(scenario), required));
    }
    assert.equal(relayed.exit.code, 0);
  });
}

test("the endpoint wants a key unless --no-auth is given", async (t) => {
  const origin = await new Mcpkeep(t).serve();
  const response = await fetch(`${origin}/mcp`, {
    method: "POST",
    headers: { "content-type": "application/json", accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" }),
  });
  assert.equal(response.status, 401);
});

test("--no-auth is refused together with a public URL", async (t) => {
  const mcpkeep = new Mcpkeep(t);
  const { origin } = new URL((await conformanceServer(t, "stateless")).url);
  const options = ["--listen", "127.0.0.1:0", "--no-auth", "--public-url", origin];
  const exit = await mcpkeep.run("serve", ...options);
  assertExit(exit, EXIT.usage);
  assert.match(exit.stderr, /--no-auth/);
});
