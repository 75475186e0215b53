import assert from "node:assert/strict";
import { test } from "node:test";
import { authorize } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { connectHost, ERAS, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, linkOf, Mcpkeep } from "../../harness/mcpkeep.ts";
import { addSignedIn } from "../../harness/sign-in.ts";

for (const era of ERAS) {
  test(`one sign-in to a ${era} server serves every later process`, async (t) => {
    const { endpoint, issuer } = await protectedServer(t, { era });
    const mcpkeep = new Mcpkeep(t);
    await addSignedIn(mcpkeep, "box", endpoint);

    assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
    assertState(await mcpkeep.status("box"), "ready");
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.equal(textOf(await host.call("box_count")), "2");
    assert.partialDeepStrictEqual(issuer.counts, { registrations: 1, grants: 1, refreshes: 0 });
  });

  test(`a sign-in to a ${era} server outlives its access token`, async (t) => {
    const { endpoint, issuer } = await protectedServer(t, { era, accessTokenSeconds: 5 });
    const mcpkeep = new Mcpkeep(t);
    await addSignedIn(mcpkeep, "box", endpoint);

    // The second expiry shows that the rotated refresh token was stored.
    for (const run of ["1", "2"]) {
      await issuer.accessTokensExpired();
      const before = issuer.counts.refreshes;
      assert.equal(textOf(await mcpkeep.call("box", "count")), run);
      assert.ok(issuer.counts.refreshes > before);
    }
    assert.partialDeepStrictEqual(issuer.counts, { registrations: 1, grants: 1, rejections: 0 });
  });
}

test("a redirect pasted into a new process finishes the sign-in", async (t) => {
  const { endpoint } = await protectedServer(t);
  const mcpkeep = new Mcpkeep(t);
  const redirect = await authorize(linkOf(await mcpkeep.add("box", endpoint)));

  assertExit(await mcpkeep.run("login", "box", "--callback", redirect.href), EXIT.done);
  assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
});
