import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { connectHost, type Host, textOf } from "../../harness/host.ts";
import { Mcpkeep } from "../../harness/mcpkeep.ts";
import { addSignedIn } from "../../harness/sign-in.ts";
import { until } from "../../harness/wait.ts";

const PROCESSES = 8;
const CALLERS = 100;
const EXPIRIES = 20;
const LIFETIME_SECONDS = 4;

test("100 callers in 8 processes meet 20 expiries with one refresh each", async (t) => {
  const { endpoint, issuer } = await protectedServer(t, { accessTokenSeconds: LIFETIME_SECONDS });
  const mcpkeep = new Mcpkeep(t);
  await addSignedIn(mcpkeep, "box", endpoint);
  const hosts: Host[] = [];
  while (hosts.length < PROCESSES) {
    hosts.push(await connectHost(t, "handshake", mcpkeep.command("stdio")));
  }

  const failures: string[] = [];
  let running = true;
  const caller = async (index: number): Promise<number> => {
    const host = hosts[index % PROCESSES] as Host;
    let calls = 0;
    for (; running; calls += 1) {
      const message = `call ${calls} of caller ${index}`;
      try {
        assert.equal(textOf(await host.call("box_echo", { message })), message);
      } catch (error) {
        failures.push(`${message}: ${error}`);
      }
      // Spreads the callers over a token's whole life, and leaves the machine room to breathe.
      await sleep(400 + 8 * index);
    }
    return calls;
  };
  const before = issuer.counts.refreshes;
  const callers = Array.from({ length: CALLERS }, (_, index) => caller(index));
  try {
    for (let expiry = 1; expiry <= EXPIRIES; expiry += 1) {
      const isOver = () => issuer.counts.refreshes >= before + expiry || failures.length > 0;
      await until(`refresh ${expiry} is made`, isOver);
    }
  } finally {
    running = false;
  }
  const calls = await Promise.all(callers);

  assert.deepEqual(failures, []);
  assert.partialDeepStrictEqual(issuer.counts, { grants: 1, reuses: 0, rejections: 0 });
  // A second refresh for one expiry may spend the new token, which is no reuse, but it follows the
  // first at once. The issuer counts in whole seconds, so a token lives a second less at worst.
  const needless = issuer.refreshIntervals.filter((ms) => ms < (LIFETIME_SECONDS * 1000) / 2);
  assert.deepEqual(needless, []);
  assert.equal(issuer.liveGrants, 1);
  t.diagnostic(`${calls.reduce((sum, count) => sum + count)} calls`);
});
