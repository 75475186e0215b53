import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { z } from "zod";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { connectHost, ERAS, textOf } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

const Waiting = z.object({ approvals: z.array(z.object({ id: z.string() })) });
const Calls = z.object({ calls: z.array(z.object({ approved_by: z.string() })) });

async function askingFirst(t: TestContext, via: string) {
  const server = await remoteServer(t, { era: "handshake", transport: "http" });
  const mcpkeep = new Mcpkeep(t, { USER: "ada" });
  assertState(await mcpkeep.add("box", server.endpoint, "--ask-writes"), "ready");
  const approvers = () =>
    until("the call is logged", async () => {
      const { calls } = Calls.parse(await mcpkeep.json("calls", "--outcome", "ok"));
      return calls.length > 0 && calls.map((call) => call.approved_by);
    });
  const endpoint = via === "stdio" ? mcpkeep.command("stdio") : await mcpkeep.httpEndpoint();
  return { mcpkeep, endpoint, approvers, runs: () => server.journal.count("counted") };
}

for (const era of ERAS) {
  for (const via of ["stdio", "http"]) {
    test(`a ${era} host on ${via} is asked about a write, which then runs once`, async (t) => {
      const { endpoint, approvers, runs } = await askingFirst(t, via);
      const host = await connectHost(t, era, endpoint, { answer: { allow: true } });

      textOf(await host.call("box_count"));

      assert.equal(host.seen.questions.length, 1);
      assert.match(host.seen.questions.join(), /`count` on box/);
      assert.equal(runs(), 1);
      assert.deepEqual(await approvers(), ["host"]);
    });

    test(`a write of a ${era} host on ${via} that cannot ask waits for a command`, async (t) => {
      const { mcpkeep, endpoint, approvers, runs } = await askingFirst(t, via);
      const host = await connectHost(t, era, endpoint);

      for (const held of [await host.call("box_count"), await host.call("box_count")]) {
        assert.ok(held.isError);
        assert.match(JSON.stringify(held.content), /mcpkeep approvals/);
      }
      const [waiting, ...others] = Waiting.parse(await mcpkeep.json("approvals")).approvals;
      assert.ok(waiting);
      assert.deepEqual([others, runs()], [[], 0]);
      await mcpkeep.json("approvals", "allow", waiting.id);
      const repeats = await Promise.all([host.call("box_count"), host.call("box_count")]);

      assert.equal(repeats.filter((result) => !result.isError).length, 1);
      assert.equal(runs(), 1);
      assert.deepEqual(await approvers(), ["cli:ada"]);
    });
  }
}
