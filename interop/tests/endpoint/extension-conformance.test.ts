import assert from "node:assert/strict";
import { test } from "node:test";
import { extensionServer } from "../../fixtures/extensions/server.ts";
import { assertPassed, passedIds, runSuite } from "../../harness/conformance.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";

/** The suite skips this scenario's only check, whatever the server does. */
const SKIPPED = "tasks-status-notifications";

const SCENARIOS = [
  "tasks-lifecycle",
  "tasks-capability-negotiation",
  "tasks-wire-fields",
  "tasks-request-state-removal",
  "tasks-mrtr-input",
  "tasks-request-headers",
  "tasks-dispatch-and-envelope",
  SKIPPED,
  "tasks-required-task-error",
  "tasks-mrtr-composition",
  "sep-2640-skills-directory",
  "sep-2640-skills-enumeration",
  "sep-2640-skills-manifest",
];

test("the single-server route passes the scenarios of tasks and skills", async (t) => {
  const [mcpkeep, server] = [new Mcpkeep(t), await extensionServer(t)];
  assertState(await mcpkeep.add("fixture", server), "ready");
  const route = `${await mcpkeep.serve("--no-auth")}/mcp/default/fixture`;

  for (const scenario of SCENARIOS) {
    await t.test(scenario, async (t) => {
      const checksAt = async (url: string) =>
        (await runSuite(t, "server", "--url", url, "--scenario", scenario)).checksOf(scenario);
      const [direct, relayed] = await Promise.all([checksAt(server.url), checksAt(route)]);
      if (scenario === SKIPPED) {
        const statuses = (checks: typeof direct) => checks.map(({ id, status }) => [id, status]);
        return assert.deepEqual(statuses(relayed), statuses(direct));
      }
      assertPassed(direct);
      assertPassed(relayed, passedIds(direct));
    });
  }
});
