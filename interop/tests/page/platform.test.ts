import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { z } from "zod";
import { Listener, urlOf } from "../../fixtures/listener.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { shows } from "../../harness/chromium.ts";
import { freePort } from "../../harness/cluster.ts";
import { linkOf, Status } from "../../harness/mcpkeep.ts";
import { PATIENCE_MS } from "../../harness/wait.ts";
import { answer, Scene } from "./scene.ts";

/** `serve` behind a platform that gives the console only to those who come with no sign-in. */
async function behindPlatform(t: TestContext): Promise<Scene> {
  const platform = await Listener.start(t, async (request, response) => {
    const { pathname, searchParams } = urlOf(request);
    if (pathname !== "/login") return response.writeHead(404).end();
    const asked = { ...Object.fromEntries(searchParams), console: !searchParams.has("sign_in") };
    const made = await fetch(`${scene.origin}/v1/page-links`, {
      method: "POST",
      headers: { ...(await scene.admin()), "Content-Type": "application/json" },
      body: JSON.stringify(asked),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const { url } = z.object({ url: z.string() }).parse(await made.json());
    return response.writeHead(303, { location: url }).end();
  });
  const origin = `http://127.0.0.1:${await freePort()}`;
  const env = {
    MCPKEEP_PUBLIC_URL: origin,
    MCPKEEP_LOGIN_URL: `${platform.origin}/login`,
    MCPKEEP_ALLOW_PRIVATE: "127.0.0.1/32",
  };
  const scene = await Scene.start(t, { env, origin });
  return scene;
}

test("a sign-in through the platform leaves the page locked, with a way to log in", async (t) => {
  const { endpoint } = await protectedServer(t);
  const scene = await behindPlatform(t);
  const { page, body } = scene;
  await page.goto(linkOf(Status.parse(await scene.api("PUT", "/box", { url: endpoint.url }))));
  await page.locator("form [type=submit]").waitFor();
  await answer(page);
  await shows(body, "box is ready");

  await page.goto(scene.origin);
  await shows(body, "Log in through your application");
  assert.doesNotMatch(await body.innerText(), /mcpkeep open|Whoever runs mcpkeep/);
  await page.getByRole("link", { name: "Log in to this page" }).click();
  await scene.reaches("box", "ready");

  await scene.choose("box", "Sign out");
  await scene.reaches("box", "needs_auth");
  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");
});
