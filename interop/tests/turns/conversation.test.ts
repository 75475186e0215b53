import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { ERAS, textOf } from "../../harness/host.ts";
import { example } from "../../harness/mcpkeep.ts";
import { Process } from "../../harness/process.ts";
import { until } from "../../harness/wait.ts";
import { dataOf, enable, hostWithCatalog, jsonFile, listedServers } from "./stage.ts";

const Found = z.object({ servers: z.array(z.object({ id: z.string(), state: z.string() })) });

for (const era of ERAS) {
  test(`a model on a ${era} host enables a server, and follows another process`, async (t) => {
    const { mcpkeep, issuer, host } = await hostWithCatalog(t, era);
    const { endpoint } = await remoteServer(t, { era, transport: "http" });
    const applyOnly = (name: string) =>
      mcpkeep.json("apply", jsonFile(t, { mcpServers: { [name]: { url: endpoint.url } } }));
    const bestMatch = async () =>
      (await dataOf(host, "mcp_search_servers", { query: "tally sheep" }, Found)).servers[0];
    await applyOnly("old");
    assert.deepEqual(await listedServers(host), ["old"]);

    assert.deepEqual(await bestMatch(), { id: "ledger", state: "available" });
    const { auth_url: link, message } = await enable(host, "sign_in_needed");
    assert.ok(link && message.includes(link), message);
    assert.deepEqual(await bestMatch(), { id: "ledger", state: "needs_auth" });

    await openLink(link);
    assert.match((await enable(host, "connected")).message, /`ledger_`/);
    assert.equal(textOf(await host.call("ledger_count")), "1");
    assert.deepEqual(await listedServers(host), ["ledger", "old"]);
    assert.equal(issuer.counts.grants, 1);

    await applyOnly("new");
    // The very next list, with no wait for the signal.
    assert.deepEqual(await listedServers(host), ["ledger", "new"]);
    assert.equal(textOf(await host.call("new_echo", { message: "hi" })), "hi");
    const refused = await host.call("mcp_force_reconnect", { server: "old" });
    assert.ok(refused.isError);
    assert.match(JSON.stringify(refused), /unknown_server/);

    // A change that a list has delivered is not announced, so this one is not listed first.
    const changesBefore = host.seen.listChanges;
    await applyOnly("newer");
    await until("the host hears of the change", () => host.seen.listChanges > changesBefore);
    assert.deepEqual(await listedServers(host), ["ledger", "newer"]);
  });
}

test("the turn_loop example tells of each change, and a detached tool is refused", async (t) => {
  const command = { command: example("turn_loop"), args: [] };
  const { code, stdout } = await new Process(t, command, "").exited();
  assert.equal(code, 0);
  const [, first = "", second = "", third = ""] = stdout.split(/^Turn \d$/m);
  assert.match(first, /notes was attached.*notes_echo: hello/s);
  assert.match(second, /docs needs the user to sign in.*docs_echo: hello/s);
  assert.match(third, /notes was detached.*notes_echo: Error.*no server with that prefix/s);
});
