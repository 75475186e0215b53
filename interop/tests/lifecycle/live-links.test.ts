import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { Listener } from "../../fixtures/listener.ts";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { connectHost, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, linkOf, Mcpkeep } from "../../harness/mcpkeep.ts";
import { signIn } from "../../harness/sign-in.ts";
import { storedServers } from "../../harness/store.ts";
import { until } from "../../harness/wait.ts";

async function killedWhileWaiting(t: TestContext) {
  const server = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t);
  await mcpkeep.add("box", server.endpoint);
  const { login, link } = await mcpkeep.startLogin("box");
  assert.equal((await login.kill("SIGKILL")).signal, "SIGKILL");
  return { ...server, mcpkeep, link };
}

test("after kill -9, add, list and status show the same link for one server", async (t) => {
  const { mcpkeep, endpoint, issuer, link } = await killedWhileWaiting(t);

  assert.equal(linkOf(await mcpkeep.add("box", endpoint)), link);
  assert.deepEqual((await mcpkeep.list()).map(linkOf), [link]);
  assert.equal(linkOf(await mcpkeep.status("box")), link);
  assert.deepEqual(storedServers(mcpkeep.home), ["box"]);
  assert.equal(issuer.counts.registrations, 1);
});

test("after kill -9, the link completes once login is running", async (t) => {
  const { mcpkeep, link } = await killedWhileWaiting(t);
  await signIn(mcpkeep, "box", link);
  assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
});

test("after kill -9, the link completes once stdio is running", async (t) => {
  const { mcpkeep, link } = await killedWhileWaiting(t);
  const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
  assert.ok(!(await host.toolNames()).includes("box_count"));

  await openLink(link);
  await until("the host hears of the server's tools", () => host.seen.listChanges > 0);
  assert.equal(textOf(await host.call("box_count")), "1");
  assertState(await mcpkeep.status("box"), "ready");
});

test("a call through stdio that needs a sign-in is answered with the live link", async (t) => {
  const { mcpkeep, issuer, link: used } = await killedWhileWaiting(t);
  await signIn(mcpkeep, "box", used);
  const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
  assert.equal(textOf(await host.call("box_count")), "1");

  issuer.revokeGrants();
  const refused = await host.call("box_count");
  const link = linkOf(await mcpkeep.status("box"));
  assert.ok(refused.isError);
  assert.ok(
    refused.content.some(({ text }) => text?.includes(link)),
    JSON.stringify(refused),
  );

  await openLink(link);
  await until("the call is served", async () => !(await host.call("box_count")).isError);
  assert.equal(issuer.counts.grants, 2);
});

test("a running stdio takes the callback port over when its holder is killed", async (t) => {
  const { endpoint } = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t);
  await mcpkeep.add("box", endpoint);
  const { login, link } = await mcpkeep.startLogin("box");
  const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
  await host.toolNames();
  await login.kill("SIGKILL");

  await openLink(link);
  await until("the host hears of the server's tools", () => host.seen.listChanges > 0);
  assert.equal(textOf(await host.call("box_count")), "1");
});

test("login says so when another program has the port of a fixed redirect URI", async (t) => {
  const { endpoint } = await protectedServer(t);
  const other = await Listener.start(t, (_request, response) => response.end());
  const mcpkeep = new Mcpkeep(t);
  await mcpkeep.add("box", endpoint, "--redirect-uri", `${other.origin}/back`);

  const { login } = await mcpkeep.startLogin("box");

  const port = await login.printed("stderr", /(?<=another program has port )\d+(?=,)/);
  assert.equal(port, new URL(other.origin).port);
});

for (const first of ["add", "login"]) {
  test(`once a link has expired nothing shows it, and ${first} gives a new one`, async (t) => {
    const { endpoint, issuer } = await protectedServer(t);
    const mcpkeep = new Mcpkeep(t, { MCPKEEP_SIGN_IN_TTL: "8" });
    const added = await mcpkeep.add("box", endpoint);
    const old = linkOf(added);
    delete mcpkeep.env.MCPKEEP_SIGN_IN_TTL;
    // The expiry may be printed in whole seconds.
    const expiry = Date.parse(added.auth_url_expires_at ?? "") + 1000;
    await until("the link has expired", () => Date.now() > expiry);
    const sinceExpiry = mcpkeep.processes.length;

    for (const status of [await mcpkeep.status("box"), ...(await mcpkeep.list())]) {
      assertState(status, "needs_auth");
      assert.equal(status.auth_url, null, "expiry alone starts no sign-in");
    }
    assertExit(await mcpkeep.run("status", "box"), EXIT.done);
    assertExit(await mcpkeep.run("list"), EXIT.done);

    const fromAdd = first === "add" ? linkOf(await mcpkeep.add("box", endpoint)) : undefined;
    const { login, link } = await mcpkeep.startLogin("box");
    assert.notEqual(link, old);
    assert.equal(fromAdd ?? linkOf(await mcpkeep.add("box", endpoint)), link);
    await openLink(link);
    assertExit(await login.exited(), EXIT.done);
    assert.equal(textOf(await mcpkeep.call("box", "count")), "1");

    assert.equal(issuer.counts.grants, 1);
    for (const { output } of mcpkeep.processes.slice(sinceExpiry)) {
      assert.ok(!`${output.stdout}${output.stderr}`.includes(old), "the old link was shown");
    }
  });
}
