import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { type TestContext, test } from "node:test";
import { authorize } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { defer, showOnFailure } from "../../harness/cleanup.ts";
import { textOf } from "../../harness/host.ts";
import { EXIT, Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

const CTRL_C = "\x03";
/** The options of `script` are those of util-linux. */
const LINUX_ONLY = { skip: process.platform !== "linux" };

/** Runs `add` for a protected server at a terminal, until it waits for the sign-in. */
async function addAtTerminal(t: TestContext) {
  const { endpoint } = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t, { NO_COLOR: "1" });
  const { command, args, env } = mcpkeep.command("add", "box", endpoint.url, "--no-browser");
  const words = [command, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`);
  const session = `trap : INT; ${words.join(" ")}; code=$?; stty -a; echo "exit $code."`;
  const terminal = spawn("script", ["--quiet", "--command", session, "/dev/null"], { env });
  let screen = "";
  terminal.stdout.setEncoding("utf8").on("data", (text: string) => {
    screen += text;
  });
  showOnFailure(t, "the terminal", () => screen);
  defer(t, () => terminal.kill("SIGKILL"));

  await until("add waits for the sign-in", () => screen.includes("Waiting…"));
  const link = /http:\/\/\S+state=\S+/.exec(screen)?.[0];
  assert.ok(link, screen);
  /** Types the last input, and gives the exit code once the terminal is as it was found. */
  const finishWith = async (input: string): Promise<number> => {
    terminal.stdin.write(input);
    await until("add has exited", () => /exit \d+\./.test(screen));
    assert.match(screen, /\sicanon\s/);
    return Number(/exit (\d+)\./.exec(screen)?.[1]);
  };
  return { mcpkeep, link, finishWith };
}

test("at a terminal, add signs in from a paste of any length", LINUX_ONLY, async (t) => {
  const { mcpkeep, link, finishWith } = await addAtTerminal(t);
  const redirect = (await authorize(link)).href.replace("?", `?session=${"x".repeat(6000)}&`);

  assert.equal(await finishWith(`${redirect}\n`), EXIT.done);
  assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
});

test("at a terminal, Ctrl-C cancels the link", LINUX_ONLY, async (t) => {
  const { mcpkeep, finishWith } = await addAtTerminal(t);

  assert.equal(await finishWith(CTRL_C), 130);
  assert.equal((await mcpkeep.status("box")).auth_url, null);
});
