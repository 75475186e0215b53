import assert from "node:assert/strict";
import { test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { connectHost, type Host, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, Mcpkeep } from "../../harness/mcpkeep.ts";
import { addSignedIn } from "../../harness/sign-in.ts";
import { until } from "../../harness/wait.ts";

const NOTHING_LOST = { registrations: 1, grants: 1, reuses: 0, rejections: 0 };

async function answers(host: Host): Promise<boolean> {
  return !(await host.call("box_echo", { message: "hi" })).isError;
}

for (const outage of ["503", "reset"] as const) {
  test(`a token endpoint that is down (${outage}) across an expiry costs no sign-in`, async (t) => {
    const { endpoint, issuer, journal } = await protectedServer(t, { accessTokenSeconds: 5 });
    const mcpkeep = new Mcpkeep(t);
    await addSignedIn(mcpkeep, "box", endpoint);
    issuer.outage = outage;
    issuer.accessTokenSeconds = 3600;
    const before = issuer.counts.refreshes;
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    await issuer.accessTokensExpired();

    assert.equal(await answers(host), false);
    assertExit(await mcpkeep.run("call", "box", "count"), EXIT.unavailable);
    const during = await mcpkeep.status("box");
    assertState(during, "retrying");
    assert.equal(during.auth_url, null);
    assert.notEqual(issuer.counts.turnedAway, 0);

    issuer.outage = undefined;
    await until("the running process is served again", () => answers(host));
    assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
    assert.equal(journal.count("counted"), 1);
    assert.partialDeepStrictEqual(issuer.counts, { ...NOTHING_LOST, refreshes: before + 1 });
  });
}

test("when the lease holder is killed, the others go on with one refresh", async (t) => {
  const { endpoint, issuer, journal } = await protectedServer(t, { accessTokenSeconds: 5 });
  const mcpkeep = new Mcpkeep(t);
  await addSignedIn(mcpkeep, "box", endpoint);
  issuer.accessTokenSeconds = 3600;
  await issuer.accessTokensExpired();
  const before = issuer.counts.refreshes;

  // The holder is the only process, and its request never reaches the provider.
  const held = issuer.holdNextTokenRequest();
  const holder = mcpkeep.start(["call", "box", "count"]);
  await held;
  const hosts = [
    await connectHost(t, "handshake", mcpkeep.command("stdio")),
    await connectHost(t, "handshake", mcpkeep.command("stdio")),
  ];
  assert.equal((await holder.kill("SIGKILL")).signal, "SIGKILL");

  await Promise.all(hosts.map((host) => until("a survivor is served", () => answers(host))));
  assertState(await mcpkeep.status("box"), "ready");
  assert.equal(journal.count("counted"), 0);
  assert.partialDeepStrictEqual(issuer.counts, { ...NOTHING_LOST, refreshes: before + 1 });
});
