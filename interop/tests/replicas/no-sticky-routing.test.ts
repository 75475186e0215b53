import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { beginSignIn, jsonOf, startCluster, untilServedEverywhere } from "../../harness/cluster.ts";
import { until } from "../../harness/wait.ts";

const LIFETIME_SECONDS = 4;
const EXPIRIES = 4;

test("three replicas behind round-robin nginx act as one service", async (t) => {
  const cluster = await startCluster(t);
  const { endpoint, issuer } = await protectedServer(t, { accessTokenSeconds: LIFETIME_SECONDS });
  const alice = cluster.tenant("alice");

  await t.test("a sign-in starts on one, which is killed, and finishes on another", async () => {
    const [first] = cluster.replicas;
    const finish = await beginSignIn(alice.at(first), endpoint);
    await first.kill();
    assert.equal(issuer.counts.grants, 0);
    const page = await finish();
    assert.equal(page.status, 200, page.text);

    await first.start();
    await untilServedEverywhere(cluster, alice);
    assert.partialDeepStrictEqual(issuer.counts, { registrations: 1, grants: 1 });
  });

  await t.test("a reconcile on one shows on all", async () => {
    const agent = "/v1/agents/reconciled";
    const spec = { url: endpoint.url, disabled: true };
    // The first round has every replica load the agent, so the others depend on the change feed.
    const rounds = [["a"], ["a", "b"], ["c"], []];
    for (const names of rounds) {
      const servers = Object.fromEntries(names.map((name) => [name, spec]));
      jsonOf(await alice.request("PUT", `${agent}/servers`, { servers }));
      for (const replica of cluster.replicas) {
        const agrees = async () => isDeepStrictEqual(await alice.at(replica).servers(agent), names);
        await until(`${replica.origin} shows [${names}]`, agrees);
      }
    }
  });

  await t.test("every expiry causes one refresh", async () => {
    const last = issuer.counts.refreshes + EXPIRIES;
    const served = new Set<string | null>();
    const caller = async (index: number): Promise<void> => {
      for (let call = 0; issuer.counts.refreshes < last; call += 1) {
        const reply = await alice.assertEchoes(`call ${call} of caller ${index}`);
        served.add(reply.headers.get("x-replica"));
        // Spreads the callers over a token's whole life.
        await sleep(100 + 10 * index);
      }
    };
    await Promise.all(Array.from({ length: 12 }, (_, index) => caller(index)));

    assert.equal(served.size, 3);
    assert.partialDeepStrictEqual(issuer.counts, { grants: 1, reuses: 0, rejections: 0 });
    // A second refresh for one expiry would follow the first at once.
    const needless = issuer.refreshIntervals.filter((ms) => ms < (LIFETIME_SECONDS * 1000) / 2);
    assert.deepEqual(needless, []);
  });
});
