import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import {
  AGENT,
  Client,
  isEcho,
  NewKey,
  signInEverywhere,
  startCluster,
  untilServedEverywhere,
} from "../../harness/cluster.ts";
import { connectHost, ERAS, textOf } from "../../harness/host.ts";
import { assertExit, EXIT, Mcpkeep } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

test("replicas ride out a database outage", async (t) => {
  const cluster = await startCluster(t);
  const { mcpkeep, postgres, replicas } = cluster;
  const lasting = await protectedServer(t);
  const brief = await protectedServer(t, { accessTokenSeconds: 3 });
  const bob = cluster.tenant("bob");
  await signInEverywhere(cluster, cluster.tenant("alice"), lasting.endpoint);
  await signInEverywhere(cluster, bob, brief.endpoint);
  const { key } = NewKey.parse(await mcpkeep.json("--tenant", "alice", "key", "create"));
  const alice = new Client(cluster.origin, { authorization: `Bearer ${key}` });
  await untilServedEverywhere(cluster, alice);
  const endpoint = { url: `${cluster.origin}/mcp`, headers: alice.headers };
  const hosts = await Promise.all(ERAS.map((era) => connectHost(t, era, endpoint)));
  const write = (client: Client) =>
    client.request("PUT", `${AGENT}/servers/more`, { url: lasting.endpoint.url, disabled: true });

  await postgres.crash();

  await t.test("calls go on, on keys and tokens that are still valid", async () => {
    for (const replica of replicas) {
      await alice.at(replica).assertEchoes("by REST");
      await cluster.tenant("alice").at(replica).assertEchoes("with the admin key");
      assert.equal((await alice.at(replica).status("box")).state, "ready");
      for (const host of hosts) {
        assert.equal(textOf(await host.call("box_echo", { message: "by MCP" })), "by MCP");
        assert.ok((await host.toolNames()).includes("box_echo"));
      }
    }
  });

  await t.test("writes get 503", async () => {
    for (const replica of replicas) {
      const client = alice.at(replica);
      for (const reply of [
        await write(client),
        await client.request("DELETE", `${AGENT}/servers/box`),
        await client.request("POST", `${AGENT}/servers/box/logout`, {}),
        await client.request("PUT", `${AGENT}/servers`, { servers: {} }),
      ]) {
        assert.equal(reply.status, 503, reply.text);
        assert.match(reply.text, /store_unavailable/);
      }
      await client.assertEchoes("a refused write changes nothing");
    }
  });

  await t.test("no token is refreshed that could not be stored", async () => {
    const refreshes = brief.issuer.counts.refreshes;
    await brief.issuer.accessTokensExpired();
    for (const replica of replicas) {
      assert.ok(!isEcho(await bob.at(replica).echo("expired"), "expired"));
    }
    assert.equal(brief.issuer.counts.refreshes, refreshes);
  });

  const untilEachLogs = (words: string) =>
    until(`every replica logs "${words}"`, () => {
      const logging = mcpkeep.processes.filter(({ output }) => output.stderr.includes(words));
      return logging.length === replicas.length;
    });
  await untilEachLogs("the store is down");
  await postgres.start();
  await untilEachLogs("the store answers again");

  await t.test("everything recovers by itself", async () => {
    await untilServedEverywhere(cluster, bob);
    assert.partialDeepStrictEqual(brief.issuer.counts, { grants: 1, reuses: 0, rejections: 0 });
    assert.equal((await write(alice)).status, 200);
    for (const replica of replicas) {
      const hasIt = async () => (await alice.at(replica).servers()).includes("more");
      await until(`${replica.origin} follows the store again`, hasIt);
    }
  });

  await t.test("a replica with a wrong or missing master key refuses to start", async () => {
    for (const [code, masterKey] of [
      ["master_key_wrong", randomBytes(32).toString("hex")],
      ["master_key_missing", ""],
    ] as const) {
      const stranger = new Mcpkeep(t, { ...mcpkeep.env, MCPKEEP_MASTER_KEY: masterKey });
      const exit = await stranger.run("--json", "serve", "--listen", "127.0.0.1:0");
      assertExit(exit, EXIT.usage);
      assert.equal(JSON.parse(exit.stdout).error.code, code);
    }
  });

  const { password } = new URL(postgres.url);
  for (const { output } of mcpkeep.processes) {
    assert.ok(!(output.stdout + output.stderr).includes(password), "the password was printed");
  }
});
