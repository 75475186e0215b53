import assert from "node:assert/strict";
import { test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { localServer } from "../../fixtures/sdk/server.ts";
import { connectHost, ERAS, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, linkOf, Mcpkeep } from "../../harness/mcpkeep.ts";
import { isRunning } from "../../harness/process.ts";
import { signIn } from "../../harness/sign-in.ts";
import { storedSecrets, storedServers } from "../../harness/store.ts";
import { until } from "../../harness/wait.ts";

/** History is sealed too, and outlives a server, but holds no credential. */
const HISTORY = ["agent", "event", "notice"];

function secrets(mcpkeep: Mcpkeep): string[] {
  return storedSecrets(mcpkeep.home).filter((kind) => !HISTORY.includes(kind));
}

async function removeLeavingNothing(mcpkeep: Mcpkeep): Promise<void> {
  assert.notDeepEqual(secrets(mcpkeep), []);
  assertExit(await mcpkeep.run("remove", "box"), EXIT.done);
  assert.deepEqual(await mcpkeep.list(), []);
  await until("no secret is stored", () => secrets(mcpkeep).length === 0);
  await until("no server is stored", () => storedServers(mcpkeep.home).length === 0);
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

    await removeLeavingNothing(mcpkeep);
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

  await removeLeavingNothing(mcpkeep);
  await until("the issuer has revoked the grant", () => issuer.liveGrants === 0);

  await signIn(mcpkeep, "box", linkOf(await mcpkeep.add("box", endpoint)));
  assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
  assert.equal(issuer.counts.grants, 2);
});

test("remove purges a pending sign-in, so the same name gets a new link", async (t) => {
  const { endpoint } = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t);
  const link = linkOf(await mcpkeep.add("box", endpoint));

  await removeLeavingNothing(mcpkeep);
  assert.notEqual(linkOf(await mcpkeep.add("box", endpoint)), link);
});
