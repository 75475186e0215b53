// Draws the page in every state, wide and narrow, light and dark, into target/screenshots:
// `npm run screenshots`. It fails if anything is wider than the window.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { scriptedServer, tool, webSite } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { answer, Scene } from "./scene.ts";

const FOLDER = join(import.meta.dirname, "../../../target/screenshots");
const SIZES = { narrow: { width: 390, height: 780 }, wide: { width: 1100, height: 720 } };

async function draw(page: Page, name: string, fullPage = false): Promise<void> {
  await page.mouse.move(0, 0);
  for (const [width, size] of Object.entries(SIZES)) {
    await page.setViewportSize(size);
    await page.evaluate("new Promise(requestAnimationFrame)");
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), size.width, name);
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({
        path: join(FOLDER, `${name}-${width}-${colorScheme}.png`),
        fullPage,
      });
    }
  }
}

test("the page fits its window in every state", async (t) => {
  const query = { type: "string", description: "Words to look for." };
  const properties = { query, limit: { type: "integer" }, archived: { type: "boolean" } };
  const inputSchema = { type: "object" as const, properties, required: ["query"] };
  const annotations = { readOnlyHint: true };
  let deleting = "Moves a page to the bin.";
  const list = () => [
    tool("search", "Finds pages by their title and text.", { inputSchema, annotations }),
    tool("read_page", "Returns one page as Markdown, with its comments.", { annotations }),
    tool("create_page", "Creates a page under a parent, from Markdown."),
    tool("delete_page", deleting),
  ];
  const open = await scriptedServer(t, { list });
  const down = await scriptedServer(t, { list });
  const slow = await scriptedServer(t, { list: () => new Promise(() => {}) });
  const guarded = (await protectedServer(t)).endpoint;
  const closed = (await protectedServer(t, { registration: false })).endpoint;
  const scene = await Scene.start(t);
  const { page, body, dialog } = scene;
  const drawAndLeave = async (name: string) => {
    await draw(page, name);
    await page.keyboard.press("Escape");
  };

  await page.goto(scene.origin);
  await shows(body, "Whoever runs mcpkeep can make a new one");
  await draw(page, "locked");
  await scene.logIn();
  await shows(body, "Give your agent its tools");
  await draw(page, "empty");
  await scene.openAdd();
  await scene.submitAdd("wiki", "not an address");
  await scene.complains("URL", /./);
  await drawAndLeave("add");

  await scene.api("PUT", "/handbook", { url: open.url, pin_tools: true });
  await scene.api("PUT", "/archive", { url: open.url, disabled: true });
  for (const name of ["calendar", "issues"])
    await scene.api("PUT", `/${name}`, { url: guarded.url });
  await answer(await scene.connect("calendar"));
  await scene.reaches("calendar", "ready");
  await scene.api("PUT", "/metrics", { url: down.url });
  await down.listener.stop();
  await scene.api("POST", "/metrics/reconnect");
  await draw(page, "overview");

  await scene.api("PUT", "/website", await webSite(t));
  await scene.api("PUT", "/a-name-that-is-as-long-as-can-be", { url: open.url, managed: true });
  await scene.api("PUT", "/design", { url: closed.url });
  await scene.mcpkeep.add("handbook", open, "--agent", "support");
  // The page would connect an idle server at once.
  await page.route("**/check", (route) => route.abort());
  await scene.mcpkeep.add("notes", open);
  await scene.reaches("notes", "idle");
  await scene.add("warehouse", slow.url, "connecting");
  await (await scene.connect("issues")).close();
  await shows(body, "not finished yet");
  await page.getByLabel("Agent").waitFor();
  await draw(page, "states", true);

  await buttonIn(scene.row("design"), "Connect").click();
  await shows(dialog, "Use a token");
  await draw(page, "token");
  await dialog.getByRole("tab", { name: "Use a client ID" }).click();
  await drawAndLeave("client");
  await buttonIn(scene.row("calendar"), "More for calendar").click();
  await drawAndLeave("menu");
  await scene.choose("calendar", "Remove");
  await drawAndLeave("remove");
  await buttonIn(body, "Use it").click();
  await draw(page, "use-it");
  await buttonIn(dialog, "Create a key").click();
  await shows(dialog, "Copy it now");
  await drawAndLeave("key");

  deleting = "Deletes a page for good.";
  for (const verb of ["disable", "enable"]) await scene.api("POST", `/handbook/${verb}`);
  await scene.openDetail("handbook");
  await shows(dialog, "to approve");
  await draw(page, "detail");
  await buttonIn(dialog, "Try search").click();
  await dialog.getByLabel("query").fill("holidays");
  await buttonIn(dialog, "Run").click();
  await shows(dialog, "As JSON");
  await drawAndLeave("try");
  await page.keyboard.press("Escape");
  await scene.openDetail("metrics");
  await dialog.getByRole("tab", { name: "History" }).click();
  await shows(dialog.getByRole("tabpanel"), "Retrying");
  await drawAndLeave("history");

  const callback = await page.context().newPage();
  await callback.goto(`${scene.origin}/oauth/callback?code=old&state=old`);
  await draw(callback, "callback");
  await scene.kill();
  await shows(body, "not answering");
  await buttonIn(scene.row("website"), "Retry").click();
  await shows(body, "Check that it is running");
  await page.evaluate("scrollTo(0, 0)");
  await draw(page, "lost");
});
