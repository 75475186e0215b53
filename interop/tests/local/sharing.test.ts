import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { ERAS, type Host, textOf } from "../../harness/host.ts";
import { assertState } from "../../harness/mcpkeep.ts";
import { isRunning } from "../../harness/process.ts";
import { until } from "../../harness/wait.ts";
import { withProbe } from "./probe.ts";

const onLinux = { skip: process.platform !== "linux" };

async function pidOf(host: Host): Promise<number> {
  return Number(textOf(await host.call("pid")));
}

test(
  "one child serves all, outlives the host that started it, and ends after the last",
  onLinux,
  async (t) => {
    const { mcpkeep, host } = await withProbe(t, ["--shared"], true);
    const starter = mcpkeep.start(["stdio"]);
    const first = await host("handshake", { answer: {} });
    const second = await host("stateless", { answer: {} });
    const pid = await pidOf(first);

    assert.equal(await pidOf(second), pid);
    assert.equal(textOf(await mcpkeep.call("probe", "pid")), String(pid));
    assert.equal(textOf(await second.call("ask")), "accept");
    assert.deepEqual([first.seen.questions, second.seen.questions], [[], ["Sure?"]]);
    await starter.kill("SIGKILL");
    await first.close();
    assert.equal(await pidOf(second), pid);
    await second.close();
    await until("the child has ended", () => !isRunning(pid));
  },
);

test("hosts with different variables get different children", async (t) => {
  const { mcpkeep, host } = await withProbe(t, ["--shared", "--env", "WHO=$" + "{WHO:-nobody}"]);
  mcpkeep.env.WHO = "one";
  const [one, alike] = [await host(), await host()];
  mcpkeep.env.WHO = "other";
  const other = await host();

  const who = async (host: Host) => textOf(await host.call("variable", { name: "WHO" }));
  assert.deepEqual(await Promise.all([one, alike, other].map(who)), ["one", "one", "other"]);
  assert.equal(await pidOf(one), await pidOf(alike));
});

test(
  "a shared child is replaced once for all, after a crash and after a reconnect",
  onLinux,
  async (t) => {
    const { mcpkeep, host } = await withProbe(t, ["--shared"], true);
    const [first, second] = [await host(), await host()];
    const commonPid = (before: number) =>
      until("both hosts use a new child", async () => {
        const pids = await Promise.all(
          [first, second].map((host) => pidOf(host).catch(() => before)),
        );
        return pids[0] === pids[1] && pids[0] !== before && pids[0];
      });
    const original = await commonPid(0);

    assert.match(JSON.stringify(await first.call("crash")), /exit status 3.*last words/);
    const restarted = await commonPid(original);
    assert.partialDeepStrictEqual(await mcpkeep.json("reconnect", "probe"), { state: "ready" });
    await commonPid(restarted);
    assert.ok(!isRunning(restarted));
  },
);

test(
  "a second copy is not started to look, and if it fails the hint names --shared",
  onLinux,
  async (t) => {
    const { mcpkeep, host, starts } = await withProbe(t, [], true);
    const pid = await pidOf(await host());

    assertState(await mcpkeep.status("probe"), "ready");
    assert.deepEqual(
      (await mcpkeep.list()).map((status) => status.state),
      ["ready"],
    );
    assert.deepEqual(starts(), [pid]);
    const failed = JSON.parse((await mcpkeep.run("--json", "call", "probe", "pid")).stdout);
    assert.match(
      z.object({ error: z.object({ hint: z.string() }) }).parse(failed).error.hint,
      /--shared/,
    );
  },
);

for (const era of ERAS) {
  test(`a lazy server starts at a ${era} host's first call`, async (t) => {
    const { host, starts } = await withProbe(t, ["--lazy"]);
    const [idle, calling] = [await host(era), await host(era)];

    assert.ok((await idle.toolNames()).includes("pid"));
    const pid = await pidOf(calling);
    await idle.close();
    assert.deepEqual(starts(), [pid]);
  });
}

test("a call for which no second child can start has not run", onLinux, async (t) => {
  const { mcpkeep, host } = await withProbe(t, ["--shared"], true);
  await pidOf(await host("handshake", { roots: ["/"] }));

  const { error } = JSON.parse((await mcpkeep.run("--json", "call", "probe", "pid")).stdout);

  assert.equal(error.code, "process_exited");
  assert.match(error.hint, /the same roots/);
});
