import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { Toolbox } from "../../fixtures/sdk/toolbox.ts";
import {
  type Client,
  isEcho,
  type Reply,
  signInEverywhere,
  startCluster,
  untilServedEverywhere,
} from "../../harness/cluster.ts";
import { ERAS } from "../../harness/host.ts";
import { until } from "../../harness/wait.ts";

/** The provider counts whole seconds, so a much shorter token can expire before it is due. */
const LIFETIME_SECONDS = 8;

/** Writers and callers that never stop for a failure, and what they were told. */
class Load {
  /** For each agent, whether a server must be there. One whose last write failed is left out. */
  readonly acknowledged = new Map<string, Map<string, boolean>>();
  readonly answered: string[] = [];
  readonly counts = { writes: 0, failedWrites: 0, failedCalls: 0 };
  readonly #workers: Promise<void>[] = [];
  #running = true;

  /** Adds servers, and removes every third. */
  write(client: Client, agent: string, url: string): void {
    const known = new Map<string, boolean>();
    this.acknowledged.set(agent, known);
    const change = async (name: string, isWanted: boolean): Promise<void> => {
      const path = `${agent}/servers/${name}`;
      const reply = await (isWanted
        ? client.request("PUT", path, { url, disabled: true })
        : client.request("DELETE", path));
      this.counts[reply.status === 200 ? "writes" : "failedWrites"] += 1;
      if (reply.status === 200) known.set(name, isWanted);
      else known.delete(name);
    };
    this.#repeat(async (round) => {
      await change(`s${round}`, true);
      if (round % 3 === 0 && known.has(`s${round}`)) await change(`s${round}`, false);
    });
  }

  call(caller: string, echo: (message: string) => Promise<Reply>): void {
    this.#repeat(async (round) => {
      const message = `call ${round} of ${caller}`;
      if (isEcho(await echo(message), message)) this.answered.push(message);
      else this.counts.failedCalls += 1;
    });
  }

  async untilMoreWrites(): Promise<void> {
    const goal = this.counts.writes + 20;
    await until("more writes are acknowledged", () => this.counts.writes >= goal);
  }

  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all(this.#workers);
  }

  #repeat(step: (round: number) => Promise<void>): void {
    const work = async (): Promise<void> => {
      for (let round = 0; this.#running; round += 1) {
        await step(round);
        await sleep(100);
      }
    };
    this.#workers.push(work());
  }
}

test("crashes under load lose no write and no grant, and run no call twice", async (t) => {
  const runs: string[] = [];
  /** While set, calls that have run wait for it before they answer. */
  let gate: Promise<void> | undefined;
  const run = Toolbox.prototype.run;
  t.mock.method(
    Toolbox.prototype,
    "run",
    async function (this: Toolbox, ...args: Parameters<Toolbox["run"]>) {
      const message = String(args[0].arguments?.message);
      if (message !== "probe") runs.push(message);
      await gate;
      return run.apply(this, args);
    },
  );

  const cluster = await startCluster(t);
  const tenants = await Promise.all(
    ERAS.map(async (era) => {
      const server = await protectedServer(t, { era, accessTokenSeconds: LIFETIME_SECONDS });
      const client = cluster.tenant(era);
      await signInEverywhere(cluster, client, server.endpoint);
      return { era, client, ...server };
    }),
  );
  // Its token outlives the test, so no kill can cost it its grant.
  const steady = cluster.tenant("steady");
  await signInEverywhere(cluster, steady, (await protectedServer(t)).endpoint);
  const writer = cluster.tenant("writer");
  const load = new Load();
  const session = await steady.inNewSession();
  load.call("steady", (message) => steady.echo(message));
  load.call("an MCP session", (message) => session.echoByMcp(message));
  for (const { era, client, endpoint } of tenants) {
    for (const index of [1, 2]) load.write(writer, `/v1/agents/${era}-${index}`, endpoint.url);
    for (const index of [1, 2, 3, 4]) load.call(`${era} ${index}`, (text) => client.echo(text));
  }

  try {
    for (const _ of [1, 2]) {
      await load.untilMoreWrites();
      const failed = load.counts.failedWrites;
      await cluster.postgres.crash();
      await until("writes fail", () => load.counts.failedWrites > failed + 8);
      await cluster.postgres.start();
    }
    // No process has died, so a grant has no excuse to be lost yet.
    for (const { client, issuer } of tenants) {
      const refreshes = issuer.counts.refreshes;
      await until("the token is refreshed again", () => issuer.counts.refreshes > refreshes);
      await untilServedEverywhere(cluster, client);
      assert.partialDeepStrictEqual(issuer.counts, { reuses: 0, rejections: 0 });
    }

    for (const [index, replica] of cluster.replicas.entries()) {
      await load.untilMoreWrites();
      // Each replica dies with a call that has run and is not yet answered.
      let open = (): void => {};
      gate = new Promise((resolve) => {
        open = resolve;
      });
      const message = `doomed call ${index}`;
      const doomed = steady.at(replica).echo(message);
      await until("the call has run", () => runs.includes(message));
      await replica.kill();
      open();
      assert.equal((await doomed).status, 0);
      await load.untilMoreWrites();
      await replica.start();
    }
  } finally {
    await load.stop();
  }

  const ran = new Set(runs);
  assert.equal(runs.length, ran.size, "a call ran twice");
  assert.ok(load.answered.some((message) => message.endsWith("an MCP session")));
  assert.ok(isEcho(await session.echoByMcp("probe"), "probe"), "the MCP session did not last");
  assert.ok(load.answered.every((message) => ran.has(message)));

  for (const [agent, known] of load.acknowledged) {
    for (const replica of cluster.replicas) {
      await until(`${replica.origin} has every acknowledged write to ${agent}`, async () => {
        const names = new Set(await writer.at(replica).servers(agent));
        return [...known].every(([name, isWanted]) => names.has(name) === isWanted);
      });
    }
  }

  let lost = 0;
  for (const { client, issuer } of tenants) {
    const refreshes = issuer.counts.refreshes;
    await until("the grant is refreshed, or ends", async () => {
      await client.echo("probe");
      return issuer.counts.refreshes > refreshes || issuer.counts.rejections > 0;
    });
    if (issuer.counts.rejections === 0) {
      await untilServedEverywhere(cluster, client);
    } else {
      // The documented window: a replica died between the provider's reply and storing it.
      lost += 1;
      const explains = async () => /cut short/.test(JSON.stringify(await client.status("box")));
      await until("the status blames a refresh that was cut short", explains);
      assert.partialDeepStrictEqual(issuer.counts, { reuses: 1, rejections: 1 });
    }
    assert.equal(issuer.counts.grants, 1);
  }
  t.diagnostic(JSON.stringify({ ...load.counts, calls: load.answered.length, lost }));
});
