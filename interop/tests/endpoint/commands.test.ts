import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { TOOL_NAMES } from "../../fixtures/sdk/toolbox.ts";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { connectHost, type Endpoint, textOf } from "../../harness/host.ts";
import { assertExit, EXIT, Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

const ALWAYS = ["mcp_list_servers", "mcp_force_reconnect"];
const SEARCH = ["mcp_search_tools", "mcp_call_tool"];
const CATALOG = ["mcp_search_servers", "mcp_enable_server", "mcp_disable_server", "mcp_reset_auth"];

function toolbox(t: TestContext) {
  return remoteServer(t, { era: "handshake", transport: "http" });
}

const COMMANDS: Record<string, (mcpkeep: Mcpkeep, ...options: string[]) => Promise<Endpoint>> = {
  stdio: async (mcpkeep, ...options) => mcpkeep.command("stdio", ...options),
  serve: async (mcpkeep, ...options) => ({
    url: `${await mcpkeep.serve("--no-auth", ...options)}/mcp`,
  }),
};

for (const [command, open] of Object.entries(COMMANDS)) {
  test(`${command} --tools search reaches a tool that it does not list`, async (t) => {
    const mcpkeep = new Mcpkeep(t);
    await mcpkeep.add("box", (await toolbox(t)).endpoint);
    const host = await connectHost(t, "stateless", await open(mcpkeep, "--tools", "search"));

    assert.deepEqual(await host.toolNames(), [...ALWAYS, ...SEARCH]);
    assert.match(textOf(await host.call("mcp_search_tools", { query: "echo" })), /box_echo/);
    const call = { name: "box_echo", arguments: { message: "hi" } };
    assert.equal(textOf(await host.call("mcp_call_tool", call)), "hi");
  });

  test(`${command} --catalog offers the catalog's tools`, async (t) => {
    const host = await connectHost(t, "stateless", await open(new Mcpkeep(t), "--catalog"));
    assert.deepEqual(await host.toolNames(), [...ALWAYS, ...CATALOG, ...SEARCH]);
  });

  test(`${command} --catalog-file lets the model enable one of its servers`, async (t) => {
    const { url } = (await toolbox(t)).endpoint;
    const file = join(scratchDirectory(t), "catalog.json");
    writeFileSync(file, JSON.stringify({ servers: [{ id: "box", title: "Toolbox", url }] }));
    const endpoint = await open(new Mcpkeep(t), "--catalog-file", file);
    const host = await connectHost(t, "handshake", endpoint);

    assert.match(textOf(await host.call("mcp_search_servers", { query: "toolbox" })), /"box"/);
    textOf(await host.call("mcp_enable_server", { server: "box" }));
    await until("the host hears of the server's tools", () => host.seen.listChanges > 0);
    assert.equal(textOf(await host.call("box_count")), "1");
  });

  test(`through ${command}, a call gives the link and works once it is used`, async (t) => {
    const mcpkeep = new Mcpkeep(t);
    await mcpkeep.add("box", (await protectedServer(t)).endpoint);
    const host = await connectHost(t, "stateless", await open(mcpkeep));

    const refused = await host.call("box_count");
    const link = /http:\/\/127\.0\.0\.1\S+/.exec(refused.content[0]?.text ?? "")?.[0];
    assert.ok(refused.isError && link, JSON.stringify(refused));
    await openLink(link);
    assert.equal(textOf(await host.call("box_count")), "1");
  });
}

test("stdio --only shows one server under its own names", async (t) => {
  const mcpkeep = new Mcpkeep(t);
  const { endpoint } = await toolbox(t);
  for (const name of ["box", "other"]) await mcpkeep.add(name, endpoint);
  const host = await connectHost(t, "handshake", mcpkeep.command("stdio", "--only", "box"));
  assert.deepEqual(await host.toolNames(), TOOL_NAMES.toSorted());
  assert.equal(textOf(await host.call("count")), "1");
});

test("on SIGTERM, serve takes no new caller, answers the call under way and exits", async (t) => {
  const { endpoint, journal } = await toolbox(t);
  const mcpkeep = new Mcpkeep(t);
  await mcpkeep.add("box", endpoint);
  const origin = await mcpkeep.serve("--no-auth");
  const serve = mcpkeep.processes.at(-1);
  assert.ok(serve);
  const host = await connectHost(t, "stateless", { url: `${origin}/mcp` });
  let steps = 0;
  const call = host.call("box_progress", {}, { onprogress: () => steps++ });
  await until("the call is under way", () => steps === 3);

  const exit = serve.kill("SIGTERM");
  const isClosed = () =>
    fetch(`${origin}/healthz`).then(
      () => false,
      () => true,
    );
  await until("the port is closed", isClosed);
  journal.record("progress-seen");
  assert.equal(textOf(await call), "finished");
  assertExit(await exit, EXIT.done);
});
