import assert from "node:assert/strict";
import { test } from "node:test";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { ERAS, textOf } from "../../harness/host.ts";
import { assertState } from "../../harness/mcpkeep.ts";
import { enable, hostWithCatalog } from "./stage.ts";

for (const era of ERAS) {
  test(`an enable on a ${era} host asks the user, and heeds each answer`, async (t) => {
    const answers = ["decline", "cancel", "accept"] as const;
    const links: string[] = [];
    let browsing: Promise<string> | undefined;
    const { mcpkeep, host } = await hostWithCatalog(t, era, {
      visit: async (link) => {
        const answer = answers[links.push(link) - 1] ?? "cancel";
        // A person accepts first, and signs in while the enable waits.
        if (answer === "accept") browsing = openLink(link);
        return answer;
      },
    });

    await enable(host, "declined");
    assert.deepEqual(await mcpkeep.list(), []);

    await enable(host, "cancelled");
    const status = await mcpkeep.status("ledger");
    assertState(status, "needs_auth");
    assert.equal(status.auth_url, null);

    await enable(host, "connected");
    await browsing;
    assert.equal(textOf(await host.call("ledger_count")), "1");
    assert.equal(new Set(links).size, answers.length);
    assert.equal(host.seen.questions.length, answers.length);
  });
}
