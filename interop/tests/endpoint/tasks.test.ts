// A tool of server-everything that runs only as a task, for callers that know no tasks.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { type TestContext, test } from "node:test";
import { onLoopback } from "../../fixtures/on-loopback.ts";
import { recorded } from "../../fixtures/recorded.ts";
import { connectHost, ERAS, ToolResult, textOf } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

const TOOL = "simulate-research-query";
const ARGUMENTS = { topic: "tea" };
const REPORT = /Research Report: tea/;

async function withEverything(t: TestContext, ...options: string[]) {
  const everything = onLoopback("@modelcontextprotocol/server-everything/dist/index.js", "stdio");
  const [mcpkeep, { server, log }] = [new Mcpkeep(t), recorded(t, everything)];
  assertState(await mcpkeep.add("all", server, ...options), "ready");
  const received = (method: string) =>
    until(`the server gets ${method}`, () => readFileSync(log, "utf8").includes(`"${method}"`));
  return { mcpkeep, received };
}

for (const era of ERAS) {
  for (const options of [[], ["--shared"]]) {
    test(`a ${era} host gets a task's progress, question and result ${options}`, async (t) => {
      const { mcpkeep } = await withEverything(t, ...options);
      const answer = { interpretation: "current" };
      const host = await connectHost(t, era, mcpkeep.command("stdio"), { answer });
      await host.toolNames();

      const reports: unknown[] = [];
      const onprogress = (update: unknown) => reports.push(update);
      const args = { ...ARGUMENTS, ambiguous: true };
      assert.match(textOf(await host.call(`all_${TOOL}`, args, { onprogress })), /tea \(current\)/);
      assert.match(JSON.stringify(reports), /"message":"[A-Z]/);
      assert.equal(host.seen.questions.length, 1);
    });
  }
}

test("`call` cancels a task on Ctrl-C, and otherwise prints its result", async (t) => {
  const { mcpkeep, received } = await withEverything(t);
  const calling = mcpkeep.start(["call", "all", TOOL, JSON.stringify(ARGUMENTS)], "");
  await received("tasks/result");
  await calling.kill("SIGINT");
  await received("tasks/cancel");

  assert.match(textOf(await mcpkeep.call("all", TOOL, ARGUMENTS)), REPORT);
});

test("REST cancels a task when its caller hangs up, and otherwise returns its result", async (t) => {
  const { mcpkeep, received } = await withEverything(t);
  const endpoint = await mcpkeep.httpEndpoint();
  assert.ok("url" in endpoint);
  const call = (signal?: AbortSignal) =>
    fetch(new URL(`/v1/agents/default/tools/all_${TOOL}/call`, endpoint.url), {
      method: "POST",
      headers: { ...endpoint.headers, "content-type": "application/json" },
      body: JSON.stringify({ arguments: ARGUMENTS }),
      signal,
    });

  const hangUp = new AbortController();
  const abandoned = assert.rejects(call(hangUp.signal));
  await received("tasks/result");
  hangUp.abort();
  await Promise.all([abandoned, received("tasks/cancel")]);

  assert.match(textOf(ToolResult.parse(await (await call()).json())), REPORT);
});
