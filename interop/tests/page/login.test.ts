import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { Listener } from "../../fixtures/listener.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { buttonIn, newBrowser, shows } from "../../harness/chromium.ts";
import { assertExit, EXIT, linkOf, Mcpkeep, Status } from "../../harness/mcpkeep.ts";
import { Scene } from "./scene.ts";

test("a link works once, `open` makes another, and logging out ends the login", async (t) => {
  const scene = await Scene.loggedIn(t);
  assert.equal(scene.page.url(), `${scene.origin}/`);
  const stranger = await (await newBrowser(t)).newPage();
  await stranger.goto(scene.link);
  await shows(stranger.locator("body"), "This link was used");

  await buttonIn(scene.body, "Log out of this page").click();
  await shows(scene.body, "Whoever runs mcpkeep can make a new one");
  assert.deepEqual(await scene.page.context().cookies(), []);
  await scene.logIn(z.object({ url: z.string() }).parse(await scene.mcpkeep.json("open")).url);
});

test("`open` says what to do when `serve` has never run", async (t) => {
  const exit = await new Mcpkeep(t).run("open", "--no-browser");
  assertExit(exit, EXIT.usage);
  assert.match(exit.stderr, /run `mcpkeep serve`/);
});

test("data needs both the cookie and the token, and they make no admin key", async (t) => {
  const { page, origin } = await Scene.loggedIn(t);
  const [cookie] = await page.context().cookies();
  assert.partialDeepStrictEqual(cookie, { httpOnly: true, sameSite: "Lax" });
  const withCookie = { cookie: `${cookie?.name}=${cookie?.value}` };
  const token = await page.evaluate<string>("localStorage.getItem(localStorage.key(0))");
  const withToken = { "mcpkeep-page-token": token };
  const both = { ...withCookie, ...withToken, "content-type": "application/json" };

  const read = async (headers: Record<string, string>) =>
    (await fetch(`${origin}/v1/agents`, { headers })).status;
  assert.deepEqual(await Promise.all([withCookie, withToken, both].map(read)), [401, 401, 200]);
  const asking = { method: "POST", headers: both, body: '{"admin": true}' };
  assert.equal((await fetch(`${origin}/v1/keys`, asking)).status, 403);
});

test("the page loads nothing from elsewhere, and cannot be framed", async (t) => {
  const scene = await Scene.start(t);
  const origins = new Set<string>();
  scene.page.on("request", (request) => origins.add(new URL(request.url()).origin));
  await scene.logIn();
  await shows(scene.body, "Give your agent its tools");
  assert.deepEqual([...origins], [scene.origin]);

  for (const path of ["/", "/oauth/callback"]) {
    const policy = (await fetch(scene.origin + path)).headers.get("content-security-policy") ?? "";
    assert.match(policy, /^default-src 'none';.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe|\*/);
  }
});

test("the callback page shows a provider's HTML as text, and tells no other origin", async (t) => {
  const { endpoint } = await protectedServer(t);
  const scene = await Scene.start(t);
  const link = linkOf(Status.parse(await scene.api("PUT", "/box", { url: endpoint.url })));
  const authorization = await fetch(link, { redirect: "manual" });
  const states = [link, authorization.headers.get("location") ?? ""].map((url) =>
    URL.parse(url)?.searchParams.get("state"),
  );
  const query = new URLSearchParams({
    state: states.find(Boolean) ?? "",
    iss: new URL(link).origin,
    error: "invalid_request",
    error_description: "<b class=injected>no</b>",
  });
  const site = await Listener.start(t, (_request, response) =>
    response.writeHead(200, { "content-type": "text/html" }).end("<title>Another site</title>"),
  );
  const { page } = scene;
  await page.goto(site.origin);
  await page.evaluate(`heard = []; addEventListener("message", ({ data }) => heard.push(data))`);
  const opening = page.waitForEvent("popup");
  await page.evaluate(`void open("${scene.origin}/oauth/callback?${query}")`);
  const popup = await opening;
  await shows(popup.locator("body"), "<b class=injected>no</b>");
  await popup.waitForLoadState();

  // Messages keep their order, so one from the page's own script would come before this.
  await popup.evaluate(`opener.postMessage("last", "*")`);
  await page.waitForFunction("heard.length > 0");
  assert.deepEqual(await page.evaluate("heard"), ["last"]);
});
