// Visits every screen, wide and narrow, light and dark. Each must fit its window and pass axe.
// `npm run screenshots` also draws them into target/screenshots.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import type { Page } from "playwright-core";
import { z } from "zod";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { scriptedServer, tool, webSite } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { richResult } from "./samples.ts";
import { answer, Scene } from "./scene.ts";

const FOLDER = process.env.SCREENSHOTS && join(import.meta.dirname, "../../../target/screenshots");
const SIZES = { narrow: { width: 320, height: 720 }, wide: { width: 1100, height: 720 } };
const AXE = `axe.run({ preload: false, resultTypes: ["violations"] }).then(({ violations }) =>
  violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => [id, node.html, node.failureSummary].join(" "))))`;

const faults: string[] = [];

async function draw(page: Page, name: string, fullPage = false): Promise<void> {
  await page.mouse.move(0, 0);
  if (await page.evaluate("!window.axe")) await page.evaluate(axe.source);
  for (const [width, colorScheme] of [
    ["narrow", "dark"],
    ["wide", "light"],
  ] as const) {
    await page.setViewportSize(SIZES[width]);
    await page.emulateMedia({ colorScheme });
    await page.evaluate("new Promise(requestAnimationFrame)");
    const overflows = `[document.documentElement, ...document.querySelectorAll("dialog .body")]
      .filter((it) => it.scrollWidth > it.clientWidth).map((it) => "too wide: " + it.tagName)`;
    for (const check of [overflows, AXE]) {
      faults.push(
        ...(await page.evaluate<string[]>(check)).map((fault) => `${name}, ${width}: ${fault}`),
      );
    }
    if (!FOLDER) continue;
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({
        path: join(FOLDER, `${name}-${width}-${colorScheme}.png`),
        fullPage,
      });
    }
  }
}

/** Where a newly registered host sends the browser. */
async function authorizationUrl(origin: string): Promise<string> {
  const registered = await fetch(`${origin}/oauth/register`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ client_name: "Chat", redirect_uris: ["https://chat.example/back"] }),
  });
  const query = new URLSearchParams({
    ...z.object({ client_id: z.string() }).parse(await registered.json()),
    response_type: "code",
    code_challenge: "c".repeat(43),
    code_challenge_method: "S256",
  });
  return `${origin}/oauth/authorize?${query}`;
}

test("every screen fits its window, and axe finds nothing serious", async (t) => {
  const query = { type: "string", description: "Words to look for." };
  const properties = {
    query,
    limit: { type: "integer", minimum: 1, maximum: 50, default: 10 },
    within: { type: "object", properties: { archived: { type: "boolean" } } },
  };
  const inputSchema = { type: "object" as const, properties, required: ["query"] };
  const annotations = { readOnlyHint: true };
  let deleting = "Moves a page to the bin.";
  const list = () => [
    tool("search", "Finds pages by their title and text.", { inputSchema, annotations }),
    tool("read_page", "Returns one page as Markdown, with its comments.", { annotations }),
    tool("create_page", "Creates a page under a parent, from Markdown."),
    tool("delete_page", deleting, { annotations: { destructiveHint: true } }),
  ];
  const open = await scriptedServer(t, {
    list,
    async call(name, { log, progress }) {
      await log(`${name} was called`);
      if (name === "search") return richResult(0.5);
      await progress(2, 5);
      return new Promise(() => {});
    },
  });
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

  await scene.api("PUT", "/handbook", {
    url: open.url,
    pin_tools: true,
    headers: { "X-Team": "blue" },
  });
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
  await dialog.getByLabel("Name of the key").fill("Cursor on my laptop");
  await buttonIn(dialog, "Create a key").click();
  await shows(dialog, "Copy it now");
  await drawAndLeave("key");
  await scene.choose("handbook", "Edit");
  await shows(dialog, "No client ID");
  await drawAndLeave("edit");

  deleting = "Moves a page and its children to the shredder.";
  for (const verb of ["disable", "enable"]) await scene.api("POST", `/handbook/${verb}`);
  await scene.openDetail("handbook");
  await shows(dialog, "to approve");
  await draw(page, "detail");
  await buttonIn(dialog, "Try search").click();
  await dialog.getByLabel("query").fill("holidays");
  await draw(page, "try");
  await buttonIn(dialog, "Run").click();
  await shows(dialog, "of audio");
  await drawAndLeave("result");
  await dialog.getByLabel("Tools that may write").selectOption("ask");
  await shows(dialog, "Asks first");
  await buttonIn(dialog, "Try create_page").click();
  await buttonIn(dialog, "Run").click();
  await shows(dialog, "needs approval");
  await draw(page, "try-approval");
  await buttonIn(dialog, "Allow once").click();
  await shows(dialog, "2 of 5");
  await drawAndLeave("running");
  await dialog.getByRole("tab", { name: "Log" }).click();
  await shows(dialog, "create_page was called");
  await drawAndLeave("log");
  await scene.openDetail("metrics");
  await dialog.getByRole("tab", { name: "History" }).click();
  await shows(dialog.getByRole("tabpanel"), "Retrying");
  await drawAndLeave("history");

  const draft = { title: "Holidays", text: "Ask a week ahead.\nBring cake.", draft: false };
  await scene.mcpkeep.run("call", "handbook", "create_page", JSON.stringify(draft));
  await shows(body, "Bring cake");
  await page.evaluate("scrollTo(0, 0)");
  await draw(page, "waiting");
  await buttonIn(body, "Deny").click();
  await scene.openView("Activity");
  await shows(page.getByRole("list", { name: "Calls" }), "Cancelled");
  await draw(page, "activity");
  await page.getByRole("button", { name: /^search/ }).click();
  await shows(dialog, "of audio");
  await drawAndLeave("call");
  await scene.openView("Hosts");
  await scene.row("Cursor on my laptop").waitFor();
  await draw(page, "hosts");
  await scene.openView("Servers");

  const callback = await page.context().newPage();
  await callback.goto(`${scene.origin}/oauth/callback?code=old&state=old`);
  await draw(callback, "callback");
  await callback.goto(await authorizationUrl(scene.origin));
  await buttonIn(callback.locator("body"), "Allow").waitFor();
  await draw(callback, "consent");
  await scene.kill();
  await shows(body, "not answering");
  await buttonIn(scene.row("website"), "Retry").click();
  await shows(body, "Check that it is running");
  await page.evaluate("scrollTo(0, 0)");
  await draw(page, "lost");
  assert.deepEqual(faults, []);
});
