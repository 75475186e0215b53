import assert from "node:assert/strict";
import { test } from "node:test";
import { type Script, scriptedServer, tool, webSite } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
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
  assert.doesNotMatch(await scene.page.getByRole("menu").innerText(), /Disable|Remove|Edit/);
  await scene.page.getByRole("menuitem", { name: "Tools and history" }).click();
  assert.equal(await scene.dialog.getByRole("switch").isDisabled(), true);
  assert.equal(await scene.dialog.getByLabel("Tools that may write").isDisabled(), true);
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

test("among many servers, a search, a filter and a reminder find those that matter", async (t) => {
  let tools = list();
  const { url } = await scriptedServer(t, { list: () => tools });
  const scene = await Scene.start(t);
  const fine = Array.from({ length: 20 }, (_, number) => [`fine-${number}`, { url }]);
  const others = {
    broken: await webSite(t),
    pinned: { url, pin_tools: true },
    asks: { url, writes: "ask" },
  };
  await scene.api("PUT", "?wait=60", { servers: { ...Object.fromEntries(fine), ...others } });
  tools = [...tools, tool("two", "Another")];
  await scene.logIn();
  await shows(scene.row("pinned"), "1 held back");
  const names = () =>
    scene.page.getByRole("list", { name: "Servers" }).getByRole("heading").allInnerTexts();

  await scene.row("pinned").scrollIntoViewIfNeeded();
  await scene.mcpkeep.run("call", "asks", "one");
  await buttonIn(scene.body, "Show 1 call to approve").click();
  await scene.focuses(scene.page.getByRole("heading", { name: "1 call to approve" }));

  await buttonIn(scene.body, "Needs attention (3)").click();
  assert.deepEqual(await names(), ["asks", "broken", "pinned"]);
  await scene.page.getByRole("searchbox").fill("FINE-19");
  await shows(scene.body, "No server matches");
  await buttonIn(scene.body, "Needs attention (3)").click();
  assert.deepEqual(await names(), ["fine-19"]);
});
