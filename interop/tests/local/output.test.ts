import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { textOf } from "../../harness/host.ts";
import type { Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";
import { withProbe } from "./probe.ts";

const Lines = z.object({ lines: z.array(z.object({ source: z.string(), text: z.string() })) });

async function logged(mcpkeep: Mcpkeep): Promise<string[]> {
  const { lines } = Lines.parse(await mcpkeep.json("logs", "probe"));
  return lines.map((line) => `${line.source} ${line.text}`).sort();
}

for (const options of [[], ["--shared"]]) {
  test(`what a server logs reaches the host and \`logs\`, once and without its secret ${options}`, async (t) => {
    const { mcpkeep, host } = await withProbe(t, ["--env", "KEY=hunter2hunter2", ...options]);
    const [caller, other] = [await host(), await host()];
    await other.call("pid");
    const following = mcpkeep.start(["logs", "probe", "--follow"]);

    await caller.call("log", { name: "KEY" });

    await until("the host has the line", () =>
      caller.seen.stderr.includes("on stderr: [redacted]\n"),
    );
    await following.printed("stdout", /stderr +on stderr: \[redacted\]/);
    await Promise.all([caller.close(), other.close()]);
    assert.deepEqual(await logged(mcpkeep), [
      "stderr on stderr: [redacted]",
      "warning a log message",
    ]);
  });

  test(`an oversized result fails its own call only ${options}`, async (t) => {
    const { mcpkeep, host } = await withProbe(t, options);
    mcpkeep.env.MCPKEEP_MAX_MESSAGE_BYTES = "100000";
    const caller = await host();
    const pid = textOf(await caller.call("pid"));

    const [large, beside] = await Promise.all([caller.call("large"), caller.call("pid")]);

    assert.match(JSON.stringify(large), /over the limit of 100000 bytes/);
    assert.deepEqual([textOf(beside), textOf(await caller.call("pid"))], [pid, pid]);
  });
}

test("a server inherits only if asked, and never our variables or another server's", async (t) => {
  const { mcpkeep, host } = await withProbe(t, []);
  const names = ["AWS_PROFILE", "DISPLAY", "OTHERS_KEY", "MCPKEEP_ANY"];
  for (const name of names) mcpkeep.env[name] = "set";
  const both = "K=$" + "{OTHERS_KEY}$" + "{AWS_PROFILE}";
  await mcpkeep.json("add", "other", "--env", both, "--", "true");
  const seen = async () => {
    const caller = await host();
    return Promise.all(names.map(async (name) => textOf(await caller.call("variable", { name }))));
  };

  assert.deepEqual(await seen(), ["unset", "set", "unset", "unset"]);
  await mcpkeep.json("add", "probe", "--inherit-env");
  assert.deepEqual(await seen(), ["set", "set", "unset", "unset"]);
});

test("a burst on stderr reaches the host whole, and its end is in the log", async (t) => {
  const { mcpkeep, host } = await withProbe(t, ["--shared"]);
  const caller = await host();

  await caller.call("burst");

  await until("the host has the last line", () => caller.seen.stderr.endsWith("line 4999\n"));
  assert.equal(caller.seen.stderr.match(/^line \d+$/gm)?.length, 5000);
  await until("the log has it", async () => (await logged(mcpkeep)).includes("stderr line 4999"));
});
