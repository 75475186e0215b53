import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { z } from "zod";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { AGENT, Client, jsonOf, NewKey } from "../../harness/cluster.ts";
import { assertExit, assertState, EXIT, Mcpkeep, Status } from "../../harness/mcpkeep.ts";
import { startPostgres } from "../../harness/postgres.ts";
import { addSignedIn } from "../../harness/sign-in.ts";

const Moved = z.object({ records: z.number().nullable(), key_file: z.string() });
const Events = z.object({ events: z.array(z.looseObject({ id: z.coerce.string() })) });

test("migrate moves sign-ins, keys and logs, and shuts the old store", async (t) => {
  const { url } = await startPostgres(t);
  const { endpoint, issuer } = await protectedServer(t);
  const old = new Mcpkeep(t);
  assertExit(await old.run("migrate", "--to", url), EXIT.usage);
  await addSignedIn(old, "box", endpoint);
  const { key } = NewKey.parse(await old.json("key", "create"));
  const headers = { authorization: `Bearer ${key}` };
  const running = new Client(await old.serve(), headers);
  const events = async (client: Client, after = "0") =>
    Events.parse(jsonOf(await client.request("GET", `/v1/events?after=${after}`))).events;
  const own = { url: endpoint.url, account: "another" };
  const added = await running.request("PUT", `${AGENT}/servers/own`, own);
  assertState(Status.parse(jsonOf(added)), "needs_auth");
  const before = await events(running);

  assertExit(await old.run("migrate", "--to", "sqlite:elsewhere.db"), EXIT.usage);
  const moved = Moved.parse(await old.json("migrate", "--to", url));
  assert.ok(moved.records);
  assert.equal(Moved.parse(await old.json("migrate", "--to", url)).records, null);

  const refused = await old.run("list");
  assertExit(refused, EXIT.failed);
  assert.match(refused.stderr, /was moved to PostgreSQL at 127\.0\.0\.1/);
  assert.equal((await running.request("DELETE", `${AGENT}/servers/box`)).status, 503);

  const current = new Mcpkeep(t, {
    MCPKEEP_DATABASE_URL: url,
    MCPKEEP_MASTER_KEY: readFileSync(moved.key_file, "utf8"),
  });
  assertExit(await current.run("migrate", "--to", url), EXIT.usage);
  const client = new Client(await current.serve(), headers);
  await client.assertEchoes("still signed in");
  assert.equal(issuer.counts.grants, 1);
  jsonOf(await client.request("POST", `${AGENT}/servers/box/disable`, {}));
  const [first, ...rest] = before;
  assert.ok(first && rest.length > 0);
  const after = await events(client, first.id);
  assert.deepEqual(after.slice(0, rest.length), rest);
  assert.ok(after.length > rest.length);

  // Private addresses are open to the API only on a person's own SQLite store.
  const blocked = await client.request("POST", `${AGENT}/servers/own/reconnect`, {});
  assert.match(blocked.text, /address_blocked/);
});
