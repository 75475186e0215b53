import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { KINDS, remoteServer } from "../../fixtures/sdk/server.ts";
import { connectHost, type Host, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, Mcpkeep, Status } from "../../harness/mcpkeep.ts";
import { until } from "../../harness/wait.ts";

/** The state of the one server, in the process that serves this host. */
async function stateSeenBy(host: Host): Promise<Status["state"]> {
  const listed: unknown = JSON.parse(textOf(await host.call("mcp_list_servers")));
  return z.object({ servers: z.tuple([Status]) }).parse(listed).servers[0].state;
}

for (const kind of KINDS.filter(({ transport }) => transport !== "stdio")) {
  const subject = `a ${kind.era} server on ${kind.transport}`;

  test(`${subject} that is down at start becomes ready by itself`, async (t) => {
    const { endpoint, listener } = await remoteServer(t, kind);
    await listener.stop();
    const mcpkeep = new Mcpkeep(t);
    assertState(await mcpkeep.add("box", endpoint), "retrying");
    assertExit(await mcpkeep.run("call", "box", "count"), EXIT.unavailable);
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.ok(!(await host.toolNames()).includes("box_count"));
    assert.notEqual(await stateSeenBy(host), "ready");

    await listener.resume();
    await until("the host hears of the server's tools", () => host.seen.listChanges > 0);
    assert.equal(await stateSeenBy(host), "ready");
    assert.ok((await host.toolNames()).includes("box_count"));
    assert.equal(textOf(await host.call("box_count")), "1");
  });

  test(`${subject} that has restarted runs the next call once`, async (t) => {
    const { endpoint, listener, journal, forgetSessions } = await remoteServer(t, kind);
    const mcpkeep = new Mcpkeep(t);
    await mcpkeep.add("box", endpoint);
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.equal(textOf(await host.call("box_count")), "1");

    await listener.stop();
    forgetSessions();
    await listener.resume();
    assert.equal(textOf(await host.call("box_count")), "2");
    assert.equal(journal.count("counted"), 2);
  });

  if (kind.era !== "handshake") continue;

  test(`${subject} that has forgotten its session runs the next call once`, async (t) => {
    const { endpoint, journal, forgetSessions } = await remoteServer(t, kind);
    const mcpkeep = new Mcpkeep(t);
    await mcpkeep.add("box", endpoint);
    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.equal(textOf(await host.call("box_count")), "1");

    for (const run of [2, 3]) {
      forgetSessions();
      assert.equal(textOf(await host.call("box_count")), String(run));
      assert.equal(journal.count("counted"), run);
    }
  });
}
