import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { startEverything } from "../../fixtures/everything.ts";
import { KINDS, type Kind, startServer, TRANSPORTS } from "../../fixtures/sdk/server.ts";
import { TOOL_NAMES } from "../../fixtures/sdk/toolbox.ts";
import { connectHost, type Endpoint, REVISION, textOf } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";

/** Adds the server with no hint of its kind, and checks what `add` and `list` found. */
async function addAndList(t: TestContext, endpoint: Endpoint, kind: Kind): Promise<Mcpkeep> {
  const mcpkeep = new Mcpkeep(t);
  const added = await mcpkeep.add("box", endpoint);
  const listed = await mcpkeep.list();
  assert.equal(listed.length, 1);
  const toolCount = (await mcpkeep.toolNames("box")).length;
  for (const status of [added, ...listed]) {
    assertState(status, "ready");
    assert.equal(status.name, "box");
    assert.equal(status.transport, kind.transport);
    assert.equal(status.protocol_version, REVISION[kind.era]);
    assert.equal(status.tool_count, toolCount);
  }
  return mcpkeep;
}

for (const transport of TRANSPORTS) {
  test(`server-everything on ${transport} is added, listed and called`, async (t) => {
    const endpoint = await startEverything(t, transport);
    const mcpkeep = await addAndList(t, endpoint, { era: "handshake", transport });

    assert.ok((await mcpkeep.toolNames("box")).includes("box_get-sum"));
    assert.equal(textOf(await mcpkeep.call("box", "echo", { message: "hi" })), "Echo: hi");
    const typedBySchema = await mcpkeep.json("call", "box", "get-sum", "a=19", "b=23");
    assert.match(JSON.stringify(typedBySchema), /sum of 19 and 23 is 42/);

    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    assert.equal(textOf(await host.call("box_echo", { message: "again" })), "Echo: again");
  });
}

for (const kind of KINDS) {
  test(`a ${kind.era} server on ${kind.transport} is added, listed and called`, async (t) => {
    const { endpoint, journal } = await startServer(t, kind);
    const mcpkeep = await addAndList(t, endpoint, kind);
    const exposed = TOOL_NAMES.map((name) => `box_${name}`).sort();

    assert.deepEqual((await mcpkeep.toolNames("box")).sort(), exposed);
    assert.equal(textOf(await mcpkeep.call("box", "echo", { message: "é ✓" })), "é ✓");
    assert.equal(textOf(await mcpkeep.call("box", "count")), "1");

    const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
    const relayed = (await host.toolNames()).filter((name) => !name.startsWith("mcp_"));
    assert.deepEqual(relayed.sort(), exposed);
    assert.equal(textOf(await host.call("box_count")), "2");
    assert.equal(journal.count("counted"), 2);
  });
}
