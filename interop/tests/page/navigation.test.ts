import assert from "node:assert/strict";
import { test } from "node:test";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { Scene } from "./scene.ts";

const list = () => [tool("one", "The only one")];

test("a server's detail survives a reload, and Back closes it", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  const { page, dialog } = scene;
  await scene.api("PUT", "/box", { url });
  await scene.api("PUT", "/crate", { url });
  await scene.openDetail("box");
  await shows(dialog, "The only one");
  await page.reload();
  await buttonIn(dialog, "Try one").click();

  await page.goBack();
  await dialog.waitFor({ state: "detached" });
  assert.equal(page.url(), `${scene.origin}/`);

  await scene.openDetail("box");
  await buttonIn(dialog, "More for box").click();
  await page.getByRole("menuitem", { name: "Remove" }).click();
  await buttonIn(dialog, "Remove").click();
  await scene.focuses(buttonIn(scene.row("crate"), "crate"));
  assert.equal(page.url(), `${scene.origin}/`);
});

test("the switcher changes the agent in place, fits a small phone, and names a slip", async (t) => {
  const server = await scriptedServer(t, { list });
  const scene = await Scene.start(t);
  const { page, body } = scene;
  const switcher = page.getByLabel("Agent");
  await scene.mcpkeep.add("box", server);
  await scene.mcpkeep.add("crate", server, "--agent", "support");
  await page.setViewportSize({ width: 320, height: 640 });
  await scene.logIn();
  await scene.reaches("box", "ready");
  assert.ok(((await switcher.boundingBox())?.width ?? 0) > 200);

  await page.evaluate("window.wasNotReloaded = true");
  await switcher.press("ArrowDown");
  await scene.reaches("crate", "ready");
  await scene.focuses(switcher);
  await page.goBack();
  await scene.reaches("box", "ready");
  assert.equal(await switcher.inputValue(), "default");
  assert.equal(await page.evaluate("window.wasNotReloaded"), true);

  await page.goto(`${scene.origin}/#agent=suport`);
  await shows(body, "There is no agent named “suport”");
  assert.equal(await page.getByText("Give your agent its tools").isVisible(), false);
});
