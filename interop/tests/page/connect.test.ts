import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { TOOL_NAMES } from "../../fixtures/sdk/toolbox.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { until } from "../../harness/wait.ts";
import { answer, Scene } from "./scene.ts";

async function awaitingSignIn(t: TestContext, env: Record<string, string> = {}) {
  const { endpoint, issuer, listener } = await protectedServer(t);
  const scene = await Scene.loggedIn(t, { env });
  await scene.add("box", endpoint.url, "needs_auth");
  return { scene, issuer, listener, url: endpoint.url, row: scene.row("box") };
}

test("a server is added and connected, and its row counts its tools", async (t) => {
  const { scene, issuer, row } = await awaitingSignIn(t);
  await scene.page.evaluate(
    `new BroadcastChannel("mcpkeep-sign-in").onmessage = ({ origin, data }) => {
      window.heard = { origin, outcome: data.outcome };
    }; undefined`,
  );
  const popup = await scene.connect("box");
  await shows(row, "Finish signing in");
  await answer(popup);

  await scene.reaches("box", "ready");
  await shows(row, `${TOOL_NAMES.length} tools · checked just now`);
  await until("the popup closes", () => popup.isClosed());
  const heard = await until("the popup reports", () => scene.page.evaluate("window.heard"));
  assert.deepEqual(heard, { origin: scene.origin, outcome: "connected" });

  await scene.choose("box", "Sign out");
  await scene.reaches("box", "needs_auth");
  await until("the grant is revoked", () => issuer.liveGrants === 0);
});

test("the provider's page has no handle on the tab that opened it", async (t) => {
  const { scene } = await awaitingSignIn(t);
  const popup = await scene.connect("box");
  assert.equal(await popup.evaluate("window.opener === null"), true);
});

test("a decline, a closed popup and a cancel after a reload each leave a Connect that works", async (t) => {
  const { scene, issuer, row } = await awaitingSignIn(t);
  await answer(await scene.connect("box"), "decline");
  await shows(row, "The sign-in was declined");

  await (await scene.connect("box")).close();
  await shows(row, "not finished yet");

  const cancelled = await scene.connect("box");
  await scene.page.reload();
  await row.getByRole("link", { name: "Open the sign-in page" }).waitFor();
  await buttonIn(row, "Cancel").click();
  await shows(row, "The sign-in was cancelled");
  await scene.focuses(buttonIn(row, "Connect"));
  await answer(cancelled);
  await shows(cancelled.locator("body"), "Sign-in cancelled");
  assert.equal(issuer.counts.grants, 0);

  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");
});

test("a sign-in that times out says so, and leaves a Connect that works", async (t) => {
  const { scene, row } = await awaitingSignIn(t, { MCPKEEP_SIGN_IN_TTL: "3" });
  await scene.connect("box");
  await shows(row, "The sign-in timed out");

  // The next link has to outlast a slow machine.
  await scene.kill();
  delete scene.mcpkeep.env.MCPKEEP_SIGN_IN_TTL;
  await scene.serve();
  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");
});

test("a blocked popup leaves a plain link", async (t) => {
  const { scene, row } = await awaitingSignIn(t);
  await scene.page.evaluate("window.open = () => null");
  await buttonIn(row, "Connect").click();
  await shows(row, "could not be opened");

  await answer(await scene.windowFrom(row.getByRole("link", { name: "Open the sign-in page" })));
  await scene.reaches("box", "ready");
  await row.getByRole("link").waitFor({ state: "detached" });
});

test("the row updates although the provider has cut the popup off from its opener", async (t) => {
  const { scene, issuer, row } = await awaitingSignIn(t);
  await scene.page.context().route(`${issuer.listener.origin}/auth?*`, async (route) => {
    const response = await route.fetch({ maxRedirects: 0 });
    const headers = { ...response.headers(), "cross-origin-opener-policy": "same-origin" };
    await route.fulfill({ response, headers });
  });
  const declined = await scene.connect("box");
  assert.equal(await declined.evaluate("window.opener"), null);
  await answer(declined, "decline");
  await shows(row, "The sign-in was declined");

  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");
});

test("a sign-in finishes although `serve` was killed while the popup was open", async (t) => {
  const { scene, issuer, row } = await awaitingSignIn(t);
  const popup = await scene.connect("box");
  await scene.kill();
  await shows(scene.body, "mcpkeep is not answering");
  await scene.serve();
  await answer(popup);

  await scene.reaches("box", "ready");
  await shows(row, `${TOOL_NAMES.length} tools`);
  await scene.page.getByText("mcpkeep is not answering").waitFor({ state: "hidden" });
  assert.partialDeepStrictEqual(issuer.counts, { registrations: 1, grants: 1 });
});

test("a server that is removed and added under the same name starts afresh", async (t) => {
  const { scene, issuer, url, row } = await awaitingSignIn(t);
  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");

  await scene.choose("box", "Remove");
  await buttonIn(scene.dialog, "Cancel").click();
  assert.equal((await scene.mcpkeep.list()).length, 1);
  await scene.choose("box", "Remove");
  await buttonIn(scene.dialog, "Remove").click();
  await row.waitFor({ state: "detached" });
  await until("the grant is revoked", () => issuer.liveGrants === 0);

  await scene.add("box", url, "needs_auth");
  assert.doesNotMatch(await row.innerText(), /\d tools/);
  await answer(await scene.connect("box"));
  await scene.reaches("box", "ready");
  assert.equal(issuer.counts.grants, 2);
});

test("Cancel ends a sign-in that the server would work without", async (t) => {
  const { endpoint, issuer } = await protectedServer(t, { isOptional: true });
  const scene = await Scene.loggedIn(t);
  const row = scene.row("box");
  await scene.add("box", endpoint.url, "ready");
  await buttonIn(row, "More for box").click();
  const popup = await scene.windowFrom(scene.page.getByRole("menuitem", { name: "Sign in" }));
  await buttonIn(row, "Cancel").click();
  await row.getByRole("link").waitFor({ state: "detached" });

  await answer(popup);
  await shows(popup.locator("body"), "Sign-in cancelled");
  assert.equal(issuer.counts.grants, 0);
});

test("a popup that met the provider's outage closes once the sign-in has finished", async (t) => {
  const { scene, issuer } = await awaitingSignIn(t);
  const popup = await scene.connect("box");
  issuer.outage = "503";
  await answer(popup);
  await shows(popup.locator("body"), "Not finished yet");

  issuer.outage = undefined;
  await scene.reaches("box", "ready");
  await until("the popup closes", () => popup.isClosed());
});

test("Connect on a server that has stopped blames the server", async (t) => {
  const { scene, listener, row } = await awaitingSignIn(t);
  await scene.api("POST", "/box/cancel");
  await listener.stop();
  await buttonIn(row, "Connect").click();
  await shows(scene.page.getByRole("alert"), "The server cannot be reached");
  assert.doesNotMatch(await scene.body.innerText(), /provider/);
});
