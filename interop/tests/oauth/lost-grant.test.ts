import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { openLink } from "../../fixtures/oauth/browser.ts";
import type { Issuer } from "../../fixtures/oauth/issuer.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { connectHost, textOf } from "../../harness/host.ts";
import { assertExit, EXIT, linkOf, Mcpkeep } from "../../harness/mcpkeep.ts";
import { addSignedIn, signIn } from "../../harness/sign-in.ts";

const SignInError = z.object({ error: z.object({ code: z.string(), auth_url: z.string() }) });

const LOSSES: Record<string, (issuer: Issuer) => void> = {
  "a revoked grant": (issuer) => issuer.revokeGrants(),
  "an issuer that has forgotten our client": (issuer) => issuer.forgetClients(),
};

for (const [loss, cause] of Object.entries(LOSSES)) {
  test(`${loss} gives the CLI needs_auth and a working link`, async (t) => {
    const { endpoint, issuer } = await protectedServer(t);
    const mcpkeep = new Mcpkeep(t);
    await addSignedIn(mcpkeep, "box", endpoint);
    cause(issuer);

    const refused = await mcpkeep.run("--json", "call", "box", "count");
    assertExit(refused, EXIT.signInNeeded);
    const link = SignInError.parse(JSON.parse(refused.stdout)).error.auth_url;
    assert.equal(linkOf(await mcpkeep.status("box")), link);
    assert.equal(issuer.counts.rejections, 1, "a dead refresh token is tried once");

    await signIn(mcpkeep, "box", link);
    assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
    assert.equal(issuer.counts.grants, 2);
  });

  test(`${loss} gives a running host a link, after which the same call works`, async (t) => {
    const { endpoint, issuer } = await protectedServer(t);
    const mcpkeep = new Mcpkeep(t);
    await addSignedIn(mcpkeep, "box", endpoint);
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.equal(textOf(await host.call("box_count")), "1");
    cause(issuer);

    const refused = await host.call("box_count");
    assert.equal(refused.isError, true);
    const link = linkOf(await mcpkeep.status("box"));
    assert.ok(
      refused.content.some(({ text }) => text?.includes(link)),
      `no link in ${JSON.stringify(refused)}`,
    );
    assert.ok((await host.toolNames()).includes("box_count"));

    await openLink(link);
    assert.equal(textOf(await host.call("box_count")), "2");
  });
}
