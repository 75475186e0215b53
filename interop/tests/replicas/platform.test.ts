// The platform guide's example, on clients that are generated with their generators' defaults.

import assert from "node:assert/strict";
import { cpSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type TestContext, test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { buttonIn, newBrowser, shows } from "../../harness/chromium.ts";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { freePort, NewKey, startCluster } from "../../harness/cluster.ts";
import { assertExit } from "../../harness/mcpkeep.ts";
import { type Command, Process } from "../../harness/process.ts";
import { pythonTool } from "../../harness/python.ts";
import { PATIENCE_MS, until } from "../../harness/wait.ts";
import { answer } from "../page/scene.ts";

const INTEROP = join(import.meta.dirname, "../..");
const MODULES = join(INTEROP, "node_modules");
const PATH = `${dirname(pythonTool("ruff"))}:${process.env.PATH}`;

async function run(t: TestContext, command: string, ...args: string[]): Promise<void> {
  const started = new Process(t, { command, args, env: { PATH } }, "");
  assertExit(await started.exited(4 * PATIENCE_MS), 0);
}

/** Generates a client in the folder of the example, type-checks both, and says how to start it. */
type Prepare = (t: TestContext, document: string, folder: string) => Promise<Command>;

const LANGUAGES: Record<string, Prepare> = {
  async TypeScript(t, document, folder) {
    symlinkSync(MODULES, join(folder, "node_modules"));
    writeFileSync(join(folder, "package.json"), '{"type": "module"}');
    const config = { extends: join(INTEROP, "tsconfig.json"), include: ["."], exclude: [] };
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config));
    const types = join(folder, "mcpkeep.d.ts");
    await run(t, join(MODULES, ".bin/openapi-typescript"), document, "--output", types);
    await run(t, join(MODULES, "typescript-7/bin/tsc"), "--project", folder);
    return { command: process.execPath, args: [join(folder, "app.ts")] };
  },

  async Python(t, document, folder) {
    const [client, app] = [join(folder, "client"), join(folder, "app.py")];
    const options = ["--url", document, "--output-path", client, "--fail-on-warning"];
    await run(t, pythonTool("openapi-python-client"), "generate", ...options);
    cpSync(join(client, "mcpkeep_client"), join(folder, "mcpkeep_client"), { recursive: true });
    const cache = join(INTEROP, "../target/tools/mypy-platform");
    await run(t, pythonTool("mypy"), "--strict", "--cache-dir", cache, app);
    return { command: pythonTool("python"), args: [app] };
  },
};

for (const [language, prepare] of Object.entries(LANGUAGES)) {
  test(`a platform in ${language} signs a user up, connects them, and runs turns`, async (t) => {
    const [port, folder] = [await freePort(), scratchDirectory(t)];
    const origin = `http://127.0.0.1:${port}`;
    const cluster = await startCluster(t, { loginUrl: `${origin}/mcp-login` });
    cpSync(join(INTEROP, "examples/platform"), folder, { recursive: true });
    const command = await prepare(t, `${cluster.origin}/openapi.json`, folder);
    const env = {
      MCPKEEP_URL: cluster.origin,
      MCPKEEP_KEY: NewKey.parse(await cluster.mcpkeep.json("key", "create", "--admin")).key,
      SERVER_URL: (await protectedServer(t)).endpoint.url,
      PORT: `${port}`,
    };
    const app = new Process(t, { ...command, env });
    await until("the app listens", () => fetch(origin).catch(() => undefined));

    const page = await (await newBrowser(t)).newPage();
    const body = page.locator("body");
    async function turn(): Promise<string> {
      await page.goto(origin);
      await page.getByLabel("Arguments").fill('{"message": "hello"}');
      await buttonIn(body, "Run a turn").click();
      await shows(body, "tools:");
      return body.innerText();
    }
    await page.goto(origin);
    await Promise.all([page.waitForEvent("load"), buttonIn(body, "Sign up").click()]);
    const first = await turn();
    assert.match(first, /failed: /);

    await page.goto(/http:\S+\/connect\/[\w-]+/.exec(first)?.[0] ?? first);
    await page.locator("[name=login]").waitFor();
    await answer(page);
    await app.printed("stdout", /webhook: sign_in_finished/);
    assert.match(await turn(), /webhook: sign_in_finished.*tools: .*demo_echo.*result: .*"hello"/s);

    await page.goto(origin);
    await page.getByRole("link", { name: "Connect" }).click();
    await shows(page.getByRole("listitem").filter({ hasText: "demo" }), "Connected");
  });
}
