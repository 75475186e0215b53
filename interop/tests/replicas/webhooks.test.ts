import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { z } from "zod";
import { Listener } from "../../fixtures/listener.ts";
import { type Client, jsonOf, startCluster } from "../../harness/cluster.ts";
import { until } from "../../harness/wait.ts";

const Event = z.object({ id: z.number(), kind: z.string() });

async function makeKeys(client: Client, count: number): Promise<void> {
  for (let made = 0; made < count; made += 1) {
    assert.equal((await client.request("POST", "/v1/keys", {})).status, 201);
  }
}

test("a library verifies each delivery, and killing the replica that delivers loses none", async (t) => {
  const cluster = await startCluster(t);
  const [first, second, third] = cluster.replicas;
  // With one replica alive, it is the one that delivers.
  await Promise.all([second.kill(), third.kill()]);
  const alice = cluster.tenant("alice");

  const accepted: number[] = [];
  let [isHanging, hung] = [false, 0];
  const receiver = await Listener.start(t, async (request, response) => {
    const headers = request.headers as Record<string, string>;
    const verified = new Webhook(secret).verify(await text(request), headers);
    if (isHanging) hung += 1;
    else {
      accepted.push(z.object({ data: Event }).parse(verified).data.id);
      response.writeHead(204).end();
    }
  });
  const webhook = { url: receiver.origin, kinds: ["key_created"] };
  const made = await alice.at(first).request("POST", "/v1/webhooks", webhook);
  const { secret } = z.object({ secret: z.string() }).parse(JSON.parse(made.text));
  await makeKeys(alice.at(first), 5);
  await until("five have been delivered", () => accepted.length === 5);

  await second.start();
  isHanging = true;
  await makeKeys(alice.at(second), 5);
  await until("a delivery is under way", () => hung > 0);
  await first.kill();
  isHanging = false;
  await makeKeys(alice.at(second), 5);

  const stored = jsonOf(await alice.at(second).request("GET", "/v1/events?kind=key_created"));
  const { events } = z.object({ events: z.array(Event) }).parse(stored);
  const ids = events.map(({ id }) => id);
  assert.equal(ids.length, 15);
  await until("the last has been delivered", () => accepted.at(-1) === ids.at(-1));
  assert.deepEqual([...new Set(accepted)], ids);
});
