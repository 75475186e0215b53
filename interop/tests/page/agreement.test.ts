import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { scriptedServer, tool, webSite } from "../../fixtures/sdk/scripted.ts";
import { TOOL_NAMES } from "../../fixtures/sdk/toolbox.ts";
import { connectHost, textOf } from "../../harness/host.ts";
import { assertExit, EXIT, example, linkOf, Status } from "../../harness/mcpkeep.ts";
import { Process } from "../../harness/process.ts";
import { until } from "../../harness/wait.ts";
import { BADGES, Scene } from "./scene.ts";

/** Each server is named after the state that it is in when `serve` is killed. */
const SETTLED = [
  { name: "connecting", state: "ready", tools: 1, error: null },
  { name: "disabled", state: "disabled", tools: 0, error: null },
  { name: "failed", state: "failed", tools: 0, error: "not_mcp" },
  { name: "idle", state: "ready", tools: 1, error: null },
  { name: "needs-auth", state: "needs_auth", tools: 0, error: "sign_in_required" },
  { name: "ready", state: "ready", tools: TOOL_NAMES.length, error: null },
  { name: "retrying", state: "retrying", tools: 0, error: "unreachable" },
] as const;

const Listing = z.object({
  servers: z.array(Status.extend({ error: z.object({ code: z.string() }).nullable() })),
});

function gist(listing: unknown) {
  return Listing.parse(listing).servers.map(({ name, state, tool_count, error }) => ({
    name,
    state,
    tools: tool_count,
    error: error?.code ?? null,
  }));
}

/** A retrying server passes through `connecting` at each attempt. */
function settled(what: string, ask: () => Promise<unknown>) {
  return until(`${what} has settled`, async () => {
    const servers = gist(await ask());
    return servers.every(({ state }) => state !== "connecting" && state !== "idle") && servers;
  });
}

test("after a crash in each state, every way of asking gives the same answer", async (t) => {
  const scene = await Scene.start(t);
  const { mcpkeep } = scene;
  const list = () => [tool("one", "The only one")];
  const released = Promise.withResolvers<void>();
  const slow = await scriptedServer(t, { list: () => released.promise.then(list) });
  const plain = await scriptedServer(t, { list });
  const down = await scriptedServer(t, { list });
  await down.listener.stop();
  const { url: guarded } = (await protectedServer(t)).endpoint;

  const put = async (name: string, spec: object) =>
    Status.parse(await scene.api("PUT", `/${name}`, spec));
  await put("disabled", { url: plain.url, disabled: true });
  await put("failed", await webSite(t));
  await put("needs-auth", { url: guarded });
  await openLink(linkOf(await put("ready", { url: guarded })));
  await put("retrying", { url: down.url });
  await mcpkeep.add("idle", plain);
  const cutShort = assert.rejects(put("connecting", { url: slow.url }));
  await until("each server is in the state that names it", async () => {
    const servers = gist(await scene.api("GET", ""));
    return servers.filter(({ name, state }) => state === name.replace("-", "_")).length === 7;
  });
  await scene.kill();
  await cutShort;
  released.resolve();
  await scene.serve();

  await scene.logIn();
  for (const { name, state, tools } of SETTLED) {
    await scene.reaches(name, state);
    const count = /(\d+) tools?/.exec(await scene.row(name).innerText())?.[1] ?? "0";
    assert.equal(Number(count), tools, `the page's count for ${name}, which is ${BADGES[state]}`);
  }
  const endpoint = { url: `${scene.origin}/mcp`, headers: await scene.admin() };
  const host = await connectHost(t, "handshake", endpoint);
  const library = async () => {
    const env = { ...mcpkeep.env, MCPKEEP_HOME: mcpkeep.home };
    const exit = await new Process(t, { command: example("statuses"), args: [], env }).exited();
    assertExit(exit, EXIT.done);
    return JSON.parse(exit.stdout);
  };
  for (const [what, ask] of Object.entries({
    "the library": library,
    "the command line": () => mcpkeep.json("list"),
    "the API": () => scene.api("GET", ""),
    mcp_list_servers: async () => JSON.parse(textOf(await host.call("mcp_list_servers"))),
  })) {
    assert.deepEqual({ [what]: await settled(what, ask) }, { [what]: SETTLED });
  }
});
