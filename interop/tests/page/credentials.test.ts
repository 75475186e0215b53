import assert from "node:assert/strict";
import { test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { answer, Scene } from "./scene.ts";

test("a server with no OAuth says so and takes a token, but not a wrong one", async (t) => {
  const token = "the-right-token";
  const { url } = await scriptedServer(t, { token, list: () => [tool("one", "The only one")] });
  const scene = await Scene.loggedIn(t);
  await scene.add("box", url, "needs_token");
  await shows(scene.row("box"), "This server needs a token");
  await buttonIn(scene.row("box"), "Connect").click();
  await shows(scene.dialog, "offers no sign-in");
  assert.doesNotMatch(await scene.body.innerText(), /well-known/);
  await scene.dialog.getByText("Details").click();
  await shows(scene.dialog, "well-known");
  const paste = async (text: string) => {
    await scene.dialog.getByLabel("Token", { exact: true }).fill(text);
    await buttonIn(scene.dialog, "Save and connect").click();
  };

  await paste("two words");
  await scene.complains("Token", /has a space/);
  await paste("a-wrong-token");
  await scene.complains("Token", /rejected/);

  await scene.page.keyboard.press("Escape");
  await buttonIn(scene.row("box"), "Connect").click();
  await paste(`Bearer ${token}\n`);
  await scene.dialog.waitFor({ state: "detached" });
  await scene.reaches("box", "ready");
  await shows(scene.row("box"), "1 tool ·");
  assert.ok(!(await scene.page.content()).includes(token));

  await scene.choose("box", "Use a token");
  await paste("a-slip-of-the-hand");
  await scene.complains("Token", /rejected/);
  assert.equal((await scene.mcpkeep.status("box")).state, "ready");
});

test("a provider with no registration takes a person's client, also after a slip", async (t) => {
  const scene = await Scene.loggedIn(t);
  const redirect = `${scene.origin}/oauth/callback`;
  const clients = [{ client_id: "ours", client_secret: "hush", redirect_uris: [redirect] }];
  const { endpoint } = await protectedServer(t, { registration: false, clients });
  await scene.add("box", endpoint.url, "needs_auth");

  await buttonIn(scene.row("box"), "Connect").click();
  await scene.dialog.getByRole("tab", { name: "Use a client ID" }).click();
  await shows(scene.dialog, redirect);
  await scene.dialog.getByLabel("Client ID", { exact: true }).fill("oours");
  await buttonIn(scene.dialog, "Save and sign in").click();
  await buttonIn(scene.row("box"), "Cancel").click();

  await scene.choose("box", "Use a token or client ID");
  await scene.dialog.getByRole("tab", { name: "Use a client ID" }).click();
  await scene.dialog.getByLabel("Client ID", { exact: true }).fill(" ours ");
  await scene.dialog.getByLabel("Client secret").fill("hush");
  await answer(await scene.windowFrom(buttonIn(scene.dialog, "Save and sign in")));
  await scene.reaches("box", "ready");
});
