import assert from "node:assert/strict";
import { test } from "node:test";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, linkOf, Mcpkeep } from "../../harness/mcpkeep.ts";
import { signIn } from "../../harness/sign-in.ts";

for (const ending of ["cancelled", "declined"]) {
  for (const verb of ["add", "login", "enable", "reconnect"] as const) {
    test(`after a ${ending} sign-in, ${verb} makes a new attempt that works`, async (t) => {
      const { endpoint, issuer } = await protectedServer(t);
      const mcpkeep = new Mcpkeep(t);
      await mcpkeep.add("box", endpoint);
      const { login, link: ended } = await mcpkeep.startLogin("box");
      if (ending === "cancelled") {
        assert.notEqual((await login.kill("SIGINT")).code, EXIT.done);
      } else {
        await openLink(ended, "decline");
        assertExit(await login.exited(), EXIT.signInNeeded);
      }
      const between = await mcpkeep.status("box");
      assertState(between, "needs_auth");
      assert.equal(between.auth_url, null);

      const more = { add: [endpoint.url], login: ["--no-wait"], enable: [], reconnect: [] };
      assertExit(await mcpkeep.run("--json", verb, "box", ...more[verb]), EXIT.done);
      const link = linkOf(await mcpkeep.status("box"));
      assert.notEqual(link, ended);

      await signIn(mcpkeep, "box", link);
      assert.equal(textOf(await mcpkeep.call("box", "count")), "1");
      assert.equal(issuer.counts.grants, 1);
    });
  }
}
