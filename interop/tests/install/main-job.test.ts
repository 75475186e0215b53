// What a user does first. scripts/check-install and scripts/check-emulated run it on each package
// and platform, so it uses nothing that Windows or macOS lacks.
//
// MCPKEEP_RUNNER is a program that runs MCPKEEP_BIN, such as `wine`. DEMO_BIN is mcpkeep-testkit,
// if that is not beside MCPKEEP_BIN.

import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type TestContext, test } from "node:test";
import { z } from "zod";
import { connectHost, ToolResult, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, linkOf, Status } from "../../harness/mcpkeep.ts";
import { type Command, Process } from "../../harness/process.ts";
import { until } from "../../harness/wait.ts";
import { Browser, DEMO, startDemo } from "./demo.ts";
import {
  anyRuns,
  BARE_PATH,
  EXE,
  Installed,
  isWindows,
  isWine,
  native,
  nativeWithoutPathext,
  ourPath,
  theirPath,
  writeScript,
} from "./platform.ts";

const Entry = z.object({ command: z.string(), args: z.array(z.string()) });
const HostFile = z.object({ mcpServers: z.record(z.string(), Entry) });

function hostFile(mcpkeep: Installed): string {
  return join(mcpkeep.scratch, ".claude.json");
}

/** An entry of the host's file, as a desktop app would start it. */
function entry(mcpkeep: Installed, name: string, path = BARE_PATH): Command {
  const file = HostFile.parse(JSON.parse(readFileSync(hostFile(mcpkeep), "utf8")));
  const { command, args } = Entry.parse(file.mcpServers[name]);
  return { command: ourPath(command), args, env: { ...mcpkeep.env, PATH: path } };
}

/** Puts a script `local` on the `PATH` of later commands, and gives the program that it runs. */
function localServer(mcpkeep: Installed): string {
  const program = join(mcpkeep.scratch, "a folder", `server${EXE}`);
  cpSync(DEMO, program);
  writeScript(dirname(program), "local", program);
  mcpkeep.env.PATH = theirPath(dirname(program)) + (isWindows ? ";" : ":") + mcpkeep.env.PATH;
  return program;
}

/** Starts `stdio`, and waits until it has run a call on the server `local`. */
async function stdioAfterCall(t: TestContext, mcpkeep: Installed): Promise<[Process, number]> {
  const stdio = new Process(t, mcpkeep.command("stdio", "--only", "local"));
  const clientInfo = { name: "host", version: "1" };
  const requests = [
    ["initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo }],
    ["tools/call", { name: "pid" }],
  ] as const;
  for (const [id, [method, params]] of requests.entries()) {
    stdio.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
    await stdio.printed("stdout", new RegExp(`"id":${id}`));
  }
  return [stdio, Number(await stdio.printed("stdout", /(?<="text":")\d+(?=")/))];
}

test("a server is imported, signed in to, called, and reached through the host's entry", async (t) => {
  const mcpkeep = new Installed(t);
  const url = await startDemo(t);
  const original = JSON.stringify({ mcpServers: { demo: { type: "http", url } } });
  writeFileSync(hostFile(mcpkeep), original);
  await mcpkeep.json("import", theirPath(hostFile(mcpkeep)));
  assertExit(await mcpkeep.run("call", "demo", "echo", "text=hello"), EXIT.signInNeeded);

  const { login, link } = await mcpkeep.startLogin("demo");
  await new Browser().allow(link);
  assertExit(await login.exited(), EXIT.done);
  assert.equal(textOf(await mcpkeep.call("demo", "echo", { text: 'é "x" \\' })), 'é "x" \\');
  assertState(await mcpkeep.add("again", { url }, "--account", "demo"), "ready");

  await mcpkeep.json("install", "claude-code", "--replace");
  const own = await connectHost(t, "handshake", native(entry(mcpkeep, "demo")));
  assert.equal(textOf(await own.call("add", { a: 2, b: 3 })), "5");
  const general = await connectHost(t, "stateless", native(entry(mcpkeep, "mcpkeep")));
  assert.equal(textOf(await general.call("again_add", { a: 3, b: 4 })), "7");
  await mcpkeep.json("uninstall", "claude-code");
  assert.equal(readFileSync(hostFile(mcpkeep), "utf8"), original);
});

test("the service has its page, and signs in and calls through the REST API", async (t) => {
  const [mcpkeep, browser] = [new Installed(t), new Browser()];
  const serve = mcpkeep.start(["serve", "--listen", "127.0.0.1:0"]);
  const link = new URL(await serve.printed("stdout", /http:\/\/\S+#login=\S+(?=\s)/));
  const script = /src="([^"]+\.js)"/.exec(await browser.visit(link.origin))?.[1] ?? "no-script";
  assert.match(await browser.visit(new URL(script, link)), /import /);

  const send = (method: string, path: string, headers: object, body: object) =>
    browser.visit(new URL(path, link), {
      method,
      headers: { ...headers, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
  const ticket = link.hash.replace("#login=", "");
  await send("POST", "/page/login", { Origin: link.origin }, { ticket });
  const { key } = z.object({ key: z.string() }).parse(await mcpkeep.json("key", "create"));
  const api = async (method: string, path: string, body: object): Promise<unknown> =>
    JSON.parse(
      await send(method, `/v1/agents/default/${path}`, { Authorization: `Bearer ${key}` }, body),
    );
  const added = await api("PUT", "servers/demo", { url: await startDemo(t) });
  await browser.allow(linkOf(Status.parse(added)));
  const sum = await api("POST", "tools/demo_add/call", { arguments: { a: 2, b: 3 } });
  assert.equal(textOf(ToolResult.parse(sum)), "5");
  assert.equal(textOf(await mcpkeep.call("demo", "echo", { text: "hello" })), "hello");
});

test("a script is found as a server and as a secret's command, in a host's small environment", async (t) => {
  const mcpkeep = new Installed(t);
  const folder = dirname(localServer(mcpkeep));
  writeScript(folder, "secret", DEMO);
  // One command is looked up on PATH, and the other has a path with backslashes on Windows.
  const secrets = ["secret", theirPath(join(folder, "secret")).replace(" ", "' '")];
  const variables = secrets.flatMap((it, n) => ["--env", `S${n}=\${cmd:${it} --help}`]);
  const added = await mcpkeep.add("local", { command: "local", args: ["stdio"] }, ...variables);
  assertState(added, "ready");

  await mcpkeep.json("install", "claude-code");
  const command = nativeWithoutPathext(entry(mcpkeep, "mcpkeep", mcpkeep.env.PATH));
  const host = await connectHost(t, "handshake", command);
  const seen = z
    .record(z.string(), z.string())
    .parse(JSON.parse(textOf(await host.call("local_env"))));
  assert.match(`${seen.S0} ${seen.S1}`, /^Usage: .* Usage: /s);
});

test("a local server and its own child end when mcpkeep is killed", async (t) => {
  const mcpkeep = new Installed(t);
  const program = localServer(mcpkeep);
  const pidFile = join(mcpkeep.scratch, "grandchild");
  const script = JSON.stringify({ stubborn: true, grandchild_pid_file: theirPath(pidFile) });
  const variable = `TESTKIT_STDIO_SCRIPT=${script}`;
  await mcpkeep.add("local", { command: "local", args: ["stdio"] }, "--env", variable);

  const [stdio, pid] = await stdioAfterCall(t, mcpkeep);
  const pids = [pid, Number(readFileSync(pidFile, "utf8"))];
  assert.ok(pids.every((pid) => anyRuns(program, [pid])));
  await stdio.kill("SIGKILL");
  await until("both have ended", () => !anyRuns(program, pids));
});

test("a shared server outlives the process that started it, and ends after the last", async (t) => {
  const mcpkeep = new Installed(t);
  const program = localServer(mcpkeep);
  const local = { command: "local", args: ["stdio"], shared: true };
  const file = join(mcpkeep.scratch, "servers.json");
  writeFileSync(file, JSON.stringify({ mcpServers: { local } }));
  await mcpkeep.json("import", theirPath(file));

  const [first, pid] = await stdioAfterCall(t, mcpkeep);
  const [second, samePid] = await stdioAfterCall(t, mcpkeep);
  assert.equal(samePid, pid);
  // The broker must not hold its output open. Wine itself gives every process its stderr.
  await (isWine ? first.killAndCloseStdout() : first.kill("SIGKILL"));
  assert.equal(textOf(await mcpkeep.call("local", "pid")), String(pid));
  assert.ok(anyRuns(program, [pid]));
  await second.kill("SIGKILL");
  await until("the server has ended", () => !anyRuns(program, [pid]));
});

test("a signal reaches mcpkeep, and its exit code comes back", { skip: isWindows }, async (t) => {
  const mcpkeep = new Installed(t);
  await mcpkeep.add("demo", { url: await startDemo(t) });
  for (const [signal, code] of [
    ["SIGINT", 130],
    ["SIGTERM", 143],
    ["SIGHUP", 143],
  ] as const) {
    const { login } = await mcpkeep.startLogin("demo");
    assertExit(await login.kill(signal), code);
  }
});

test("an entry outlives the cache that mcpkeep ran from, and follows an upgrade", async (t) => {
  const [installed, mcpkeep] = [new Installed(t), new Installed(t)];
  await installed.json("install", "claude-code");
  const cache = join(mcpkeep.scratch, "_npx");
  const cached = join(cache, "0a1b", "node_modules", `mcpkeep${EXE}`);
  cpSync(entry(installed, "mcpkeep").command, cached, { dereference: true });
  const install = async (...options: string[]) => {
    const args = ["--home", theirPath(mcpkeep.home), "install", "claude-code", ...options];
    const command = native({ command: cached, args, env: mcpkeep.env });
    assertExit(await new Process(t, command, "").exited(), EXIT.done);
  };
  await install("--dry-run");
  assert.ok(!existsSync(join(mcpkeep.home, "bin")));
  await install();
  const copy = entry(mcpkeep, "mcpkeep");
  const versionFile = join(dirname(copy.command), "version");
  const version = readFileSync(versionFile, "utf8");

  writeFileSync(versionFile, "999.0.0");
  await install();
  assert.equal(readFileSync(versionFile, "utf8"), "999.0.0");
  rmSync(cache, { recursive: true, maxRetries: 10 });

  // An older version is a file with other bytes, which a host is running.
  const { size } = statSync(copy.command);
  if (process.platform !== "darwin") writeFileSync(copy.command, "older", { flag: "a" });
  const running = await connectHost(t, "handshake", native(copy));
  writeFileSync(versionFile, "0.1.0");
  await mcpkeep.list();
  assert.deepEqual(
    [readFileSync(versionFile, "utf8"), statSync(copy.command).size],
    [version, size],
  );
  for (const host of [running, await connectHost(t, "handshake", native(copy))]) {
    assert.ok((await host.toolNames()).some((name) => name.startsWith("mcp_")));
  }
});
