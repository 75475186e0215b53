import assert from "node:assert/strict";
import { test } from "node:test";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { z } from "zod";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { AGENT, Client, jsonOf, NewKey, startCluster } from "../../harness/cluster.ts";
import { connectHost, ERAS, REVISION, ToolResult, textOf } from "../../harness/host.ts";
import { until } from "../../harness/wait.ts";

const TEAL = { action: "accept", content: { colour: "teal" } };
const Asked = z.object({
  result: z.object({ requestState: z.string(), inputRequests: z.record(z.string(), z.unknown()) }),
});

function stateless(
  client: Client,
  method: string,
  params: { name?: string; [_: string]: unknown },
) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": REVISION.stateless,
    "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
  };
  const headers = {
    accept: "application/json, text/event-stream",
    "mcp-protocol-version": REVISION.stateless,
    "mcp-method": method,
    ...(params.name && { "mcp-name": params.name }),
  };
  const message = { jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } };
  return client.with(headers).open("POST", "/mcp", message);
}

/** The last message of a response, which may be a stream. */
async function resultOf(response: Response): Promise<ToolResult> {
  const last = (await response.text()).trim().split("\n").at(-1) ?? "";
  return z.object({ result: ToolResult }).parse(JSON.parse(last.replace(/^data: /, ""))).result;
}

test("any replica serves any MCP request", async (t) => {
  const cluster = await startCluster(t);
  const [first, second, third] = cluster.replicas;

  /** A tenant whose server `box` every replica knows. */
  async function tenantWithBox(name: string, era: (typeof ERAS)[number]) {
    const client = cluster.tenant(name);
    const { endpoint, journal } = await remoteServer(t, { era, transport: "http" });
    jsonOf(await client.request("PUT", `${AGENT}/servers/box`, { url: endpoint.url }));
    return { client, journal };
  }

  for (const hostEra of ERAS) {
    for (const serverEra of ERAS) {
      // One request follows another, so nginx gives each to a different replica.
      await t.test(`a ${hostEra} host answers and cancels a ${serverEra} server`, async (t) => {
        const { client, journal } = await tenantWithBox(`${hostEra}-${serverEra}`, serverEra);
        const endpoint = { url: `${cluster.origin}/mcp`, headers: client.headers };
        const host = await connectHost(t, hostEra, endpoint, { answer: TEAL.content });
        for (const round of [1, 2, 3]) {
          assert.equal(textOf(await host.call("box_ask")), "teal");
          assert.equal(host.seen.questions.length, round);
        }

        const controller = new AbortController();
        const cancelled = assert.rejects(host.call("box_wait", {}, { signal: controller.signal }));
        await until("the tool is running", () => journal.count("waiting") === 1);
        controller.abort();
        await cancelled;
        await until("the tool sees the cancellation", () => journal.count("cancelled") === 1);

        assert.equal(textOf(await host.call("box_grow")), "grew");
        await until("the host hears of the new tool", () => host.seen.listChanges > 0);
      });
    }
  }

  await t.test("a DELETE on one ends the MCP session on all", async () => {
    const session = await cluster.tenant("leaver").inNewSession();
    const stream = await session.at(first).open("GET", "/mcp");
    assert.equal((await session.at(second).request("DELETE", "/mcp")).status, 200);
    await stream.text();
    for (const replica of cluster.replicas) {
      const ping = { jsonrpc: "2.0", id: 2, method: "ping" };
      assert.equal((await session.at(replica).request("POST", "/mcp", ping)).status, 404);
    }
  });

  await t.test("revoking a key reaches every replica, and ends its streams", async (t) => {
    const made = NewKey.parse(await cluster.mcpkeep.json("--tenant", "revoked", "key", "create"));
    const client = new Client(cluster.origin, { authorization: `Bearer ${made.key}` });
    let open = 0;
    for (const replica of cluster.replicas) {
      const here = client.at(replica);
      for (const stream of [
        await (await here.inNewSession()).open("GET", "/mcp"),
        await stateless(here, "subscriptions/listen", { notifications: {} }),
        await here.open("GET", `${AGENT}/events`),
      ]) {
        open += 1;
        void stream.text().then(() => {
          open -= 1;
        });
      }
    }
    for (const replica of cluster.replicas) await client.at(replica).servers();
    assert.equal(open, 9);

    await cluster.mcpkeep.json("key", "revoke", made.id);
    const revoked = performance.now();
    await until("every stream has ended", () => open === 0);
    t.diagnostic(`the last stream ended after ${Math.round(performance.now() - revoked)} ms`);
    for (const replica of cluster.replicas) {
      assert.equal((await client.at(replica).request("GET", `${AGENT}/servers`)).status, 401);
    }
  });

  await t.test(
    "a retry gets its holder's result, or an unknown outcome if that is dead",
    async (t) => {
      const runs = t.mock.method(Server.prototype, "elicitInput");
      const { client } = await tenantWithBox("parked", "handshake");
      const park = async () => {
        const call = { name: "box_ask" };
        const asked = await stateless(client.at(first), "tools/call", call);
        const { requestState, inputRequests } = Asked.parse(await asked.json()).result;
        const inputResponses = Object.fromEntries(
          Object.keys(inputRequests).map((key) => [key, TEAL]),
        );
        return { ...call, requestState, inputResponses };
      };
      const [answered, doomed] = [await park(), await park()];
      const result = await resultOf(await stateless(client.at(second), "tools/call", answered));
      assert.equal(textOf(result), "teal");

      await first.kill();
      const unknown = await resultOf(await stateless(client.at(third), "tools/call", doomed));
      assert.ok(unknown.isError);
      assert.match(unknown.content[0]?.text ?? "", /may or may not have run/);
      assert.equal(runs.mock.callCount(), 2);
    },
  );
});
