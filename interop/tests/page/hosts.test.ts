import assert from "node:assert/strict";
import { test } from "node:test";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { connectHost, textOf } from "../../harness/host.ts";
import { Scene } from "./scene.ts";

const list = () => [tool("one", "The only one")];

async function cursorSettings({ dialog }: Scene) {
  await dialog.getByRole("tab", { name: "Cursor" }).click();
  return JSON.parse(await dialog.getByRole("tabpanel").locator("pre").innerText()).mcpServers;
}

test("a key from “Use it” calls a tool and changes nothing, until it is revoked", async (t) => {
  const server = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  const { dialog, body } = scene;
  await scene.add("box", server.url, "ready");
  await buttonIn(body, "Use it").click();
  await dialog.getByLabel("Name of the key").fill("Laptop");
  await buttonIn(dialog, "Create a key").click();
  await shows(dialog, "Copy it now");
  const entry = (await cursorSettings(scene)).mcpkeep;
  await buttonIn(dialog, "Done").click();
  await scene.openView("Hosts");
  await shows(scene.row("Laptop"), "Agent default · never used");

  const host = await connectHost(t, "handshake", entry);
  assert.equal(textOf(await host.call("box_one", { a: 1 })), '{"a":1}');
  const ask = async (method: string, path: string) =>
    (await fetch(`${scene.origin}/v1/agents/default/${path}`, { method, headers: entry.headers }))
      .status;
  assert.equal(await ask("DELETE", "servers/box"), 403);
  await shows(scene.row("Laptop"), "used just now");

  await buttonIn(body, "Revoke Laptop").click();
  await buttonIn(dialog, "Revoke").click();
  await shows(body, "No host has a key");
  await scene.focuses(buttonIn(body, "Add host"));
  assert.equal(await ask("GET", "tools"), 401);
});

test("“Use it” names its agent, and gives each agent an entry and a URL of its own", async (t) => {
  const scene = await Scene.loggedIn(t);
  const entries = {};
  for (const agent of ["default", "night-shift", "night shift"]) {
    await scene.page.goto(`${scene.origin}/#${new URLSearchParams({ agent })}`);
    await scene.dialog.waitFor({ state: "detached" });
    await buttonIn(scene.body, "Use it").click();
    await shows(scene.dialog, `the agent “${agent}”`);
    Object.assign(entries, await cursorSettings(scene));
    await scene.page.keyboard.press("Escape");
  }
  const paths = ["default", "night-shift", "night%20shift"];
  assert.deepEqual(
    Object.values(entries),
    paths.map((path) => ({ url: `${scene.origin}/mcp/${path}` })),
  );
});
