import assert from "node:assert/strict";
import { test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { localServer } from "../../fixtures/sdk/server.ts";
import { connectHost, ERAS, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, linkOf, Mcpkeep } from "../../harness/mcpkeep.ts";
import { isRunning } from "../../harness/process.ts";
import { signIn } from "../../harness/sign-in.ts";
import { sealedSecrets, storedBytes, storedSecrets, storedServers } from "../../harness/store.ts";
import { until } from "../../harness/wait.ts";

/** Looks for the secrets both as they were sealed and, since history stays, as they were given. */
async function removeLeavingNothing(mcpkeep: Mcpkeep, ...given: string[]): Promise<void> {
  const { home } = mcpkeep;
  const sealed = sealedSecrets(home);
  const inFiles = (): string[] => sealed.filter((secret) => storedBytes(home).includes(secret));
  assert.notEqual(inFiles().length, 0);

  assertExit(await mcpkeep.run("remove", "box"), EXIT.done);
  assert.deepEqual(await mcpkeep.list(), []);
  await until("no row holds a secret", () => storedSecrets(home).length === 0);
  await until("no server is stored", () => storedServers(home).length === 0);
  await until("no file holds a sealed secret", () => inFiles().length === 0);

  const history = JSON.stringify(await mcpkeep.json("events"));
  assert.match(history, /"box"/);
  for (const secret of given) {
    assert.ok(!storedBytes(home).includes(secret), `the store's files hold ${secret}`);
    assert.ok(!history.includes(secret), `the events hold ${secret}`);
  }
}

for (const era of ERAS) {
  test(`remove ends the ${era} child of a running stdio, and add starts another`, async (t) => {
    const { endpoint, journal } = localServer(t, era);
    const mcpkeep = new Mcpkeep(t);
    await mcpkeep.add("box", endpoint, "--env", "TOKEN=a-secret");
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.ok((await host.toolNames()).includes("box_count"));
    assert.equal(textOf(await host.call("box_count")), "1");
    assert.ok(journal.pids("counted").every(isRunning));

    await removeLeavingNothing(mcpkeep, "a-secret");
    const children = journal.pids("started");
    await until("every child has ended", () => !children.some(isRunning));
    await until("the tools are gone", async () => !(await host.toolNames()).includes("box_count"));

    assertState(await mcpkeep.add("box", endpoint), "ready");
    await until("the tools are back", async () => (await host.toolNames()).includes("box_count"));
    assert.equal(textOf(await host.call("box_count")), "2");
    assert.ok(journal.count("started") > children.length);
  });
}

test("remove revokes and purges the grant, so the same name signs in afresh", async (t) => {
  const { endpoint, issuer } = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t);
  await mcpkeep.add("box", endpoint, "--header", "X-Api-Key: a-secret");
  await signIn(mcpkeep, "box");
  assert.equal(issuer.liveGrants, 1);

  const { accessTokens, forIssuerOnly } = issuer.secrets;
  await removeLeavingNothing(mcpkeep, "a-secret", ...accessTokens, ...forIssuerOnly);
  await until("the issuer has revoked the grant", () => issuer.liveGrants === 0);

  await signIn(mcpkeep, "box", linkOf(await mcpkeep.add("box", endpoint)));
  assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
  assert.equal(issuer.counts.grants, 2);
});

test("remove purges a pending sign-in, so the same name gets a new link", async (t) => {
  const { endpoint } = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t);
  const link = linkOf(await mcpkeep.add("box", endpoint));
  const state = new URL(link).searchParams.get("state");
  assert.ok(state);

  await removeLeavingNothing(mcpkeep, state);
  assert.notEqual(linkOf(await mcpkeep.add("box", endpoint)), link);
});

test("a `login` that waits while its server is removed says that it is gone", async (t) => {
  const mcpkeep = new Mcpkeep(t);
  await mcpkeep.add("box", (await protectedServer(t)).endpoint);
  const { login } = await mcpkeep.startLogin("box");

  assertExit(await mcpkeep.run("remove", "box"), EXIT.done);

  const exit = await login.exited();
  assertExit(exit, EXIT.usage);
  assert.match(exit.stderr, /no server named `box`/);
});
