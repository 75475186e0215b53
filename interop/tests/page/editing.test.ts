import assert from "node:assert/strict";
import { test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { scriptedServer, tool, webSite } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { until } from "../../harness/wait.ts";
import { answer, Scene } from "./scene.ts";

test("a server's URL, name and headers are corrected, and it is reconnected", async (t) => {
  const { url, listener } = await scriptedServer(t, { list: () => [tool("one", "The only one")] });
  const scene = await Scene.loggedIn(t);
  const { dialog } = scene;
  const headers = { "X-Key": "the-first-key", "X-Old": "outdated" };
  await scene.api("PUT", "/box", { ...(await webSite(t)), headers });
  await shows(scene.row("box"), "Check the address");

  await scene.choose("box", "Edit");
  await dialog.getByLabel("URL").fill(url);
  assert.doesNotMatch(await scene.page.content(), /the-first-key/);
  await buttonIn(dialog, "Save").click();
  await shows(dialog, "“X-Key” is not sent to another origin");
  await dialog.getByLabel("Value of X-Key").fill("the-second-key");
  await buttonIn(dialog, "Remove X-Old").click();
  await buttonIn(dialog, "Save").click();
  await scene.reaches("box", "ready");

  await scene.choose("box", "Edit");
  await dialog.getByLabel("Name", { exact: true }).fill("crate");
  await buttonIn(dialog, "Add header").click();
  await dialog.getByLabel("Header name").last().fill("X-Team");
  await dialog.getByLabel("Header value").fill("blue");
  await buttonIn(dialog, "Save").click();
  await scene.reaches("crate", "ready");
  assert.match(listener.traffic, /x-key: the-second-key\r\nx-team: blue/i);
  assert.doesNotMatch(listener.traffic, /the-first-key|outdated/);

  const handshakes = () => listener.traffic.split('"initialize"').length;
  const before = handshakes();
  await scene.choose("crate", "Reconnect");
  await until("there is a new connection", () => handshakes() > before);
});

test("a mistyped client ID is shown, and cleared", async (t) => {
  const { endpoint } = await protectedServer(t);
  const scene = await Scene.loggedIn(t);
  await scene.add("box", endpoint.url, "needs_auth");
  await scene.api("POST", "/box/client", { client_id: "oops" });

  await scene.choose("box", "Edit");
  await shows(scene.dialog, "In use: oops");
  await buttonIn(scene.dialog, "Clear").click();
  await shows(scene.dialog, "No client ID has been given");
  await scene.page.keyboard.press("Escape");
  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");
});
