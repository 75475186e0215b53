import assert from "node:assert/strict";
import { test } from "node:test";
import { type Script, scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { connectHost, textOf } from "../../harness/host.ts";
import { assertExit, EXIT } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";
import { Scene } from "./scene.ts";

const list = () => [tool("one", "The only one")];

test("what the command line changes arrives live, a second agent too", async (t) => {
  const server = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  const switcher = scene.page.getByLabel("Agent");
  await scene.mcpkeep.add("box", server);
  await scene.reaches("box", "ready");
  await scene.mcpkeep.json("disable", "box");
  await scene.reaches("box", "disabled");
  assert.equal(await switcher.isVisible(), false);

  await scene.mcpkeep.add("theirs", server, "--agent", "night shift/2");
  await scene.mcpkeep.json("remove", "box");
  await scene.row("box").waitFor({ state: "detached" });
  await switcher.selectOption("night shift/2");
  await scene.reaches("theirs", "ready");
});

test("loading the page checks every row at once", async (t) => {
  const scene = await Scene.start(t);
  // More than the six connections that a browser opens to one server.
  const names = ["a", "b", "c", "d", "e", "f", "g", "h"];
  const script: Script = { list };
  const { url } = await scriptedServer(t, script);
  await Promise.all(names.map((name) => scene.api("PUT", `/${name}`, { url })));
  await scene.kill();
  let asked = 0;
  script.list = async () => {
    asked += 1;
    await until("every server has been asked", () => asked >= names.length);
    return list();
  };
  await scene.serve();
  assert.partialDeepStrictEqual(await scene.api("GET", "/a"), { state: "idle" });
  await scene.logIn();
  for (const name of names) await scene.reaches(name, "ready");
  assert.equal(asked, names.length);
});

test("Re-check finds an outage, and Retry ends it", async (t) => {
  const { url, listener } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  const row = scene.row("box");
  await scene.add("box", url, "ready");
  await buttonIn(row, "Re-check").waitFor();
  await listener.stop();
  await row.locator(".action").click();
  await shows(row, "The server cannot be reached");
  await scene.reaches("box", "retrying");

  await listener.resume();
  await row.locator(".action").click();
  await scene.reaches("box", "ready");
});

test("a managed server offers nothing that would change it", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  await scene.api("PUT", "/box", { url, managed: true });
  await shows(scene.row("box"), "Managed");
  await buttonIn(scene.row("box"), "More for box").click();
  assert.doesNotMatch(await scene.page.getByRole("menu").innerText(), /Disable|Remove/);
  await scene.page.getByRole("menuitem", { name: "Tools and history" }).click();
  assert.equal(await scene.dialog.getByRole("switch").isDisabled(), true);
});

test("what “Use it” shows lets a host call a tool, and change nothing", async (t) => {
  const server = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  await scene.add("box", server.url, "ready");
  await buttonIn(scene.body, "Use it").click();
  await buttonIn(scene.dialog, "Create a key").click();
  await scene.dialog.getByRole("tab", { name: "Cursor" }).click();
  const settings = await scene.dialog.getByRole("tabpanel").locator("pre").innerText();
  const entry = JSON.parse(settings).mcpServers.mcpkeep;

  const host = await connectHost(t, "handshake", entry);
  assert.equal(textOf(await host.call("box_one", { a: 1 })), '{"a":1}');
  const removal = { method: "DELETE", headers: entry.headers };
  assert.equal((await fetch(`${scene.origin}/v1/agents/default/servers/box`, removal)).status, 403);
});

test("`open` shows its agent, and removing an applied server warns that it may return", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.start(t);
  const agent = ["--agent", "night shift&2"];
  await scene.mcpkeep.add("other", { url });
  const set = JSON.stringify({ mcpServers: { box: { url } } });
  assertExit(await scene.mcpkeep.start(["apply", "-", ...agent], set).exited(), EXIT.done);

  await scene.logIn((await scene.mcpkeep.run("open", "--no-browser", ...agent)).stdout.trim());
  await scene.choose("box", "Remove");
  await shows(scene.dialog, "may do so again");
});
