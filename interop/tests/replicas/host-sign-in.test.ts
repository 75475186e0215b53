// Hosts sign in to our endpoint by OAuth, while each request goes to another replica.

import assert from "node:assert/strict";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { z } from "zod";
import { Listener, urlOf } from "../../fixtures/listener.ts";
import { RoundRobin } from "../../fixtures/proxy.ts";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { buttonIn, newBrowser, shows } from "../../harness/chromium.ts";
import { AGENT, freePort, jsonOf, startCluster } from "../../harness/cluster.ts";
import { assertPassed, startSuite } from "../../harness/conformance.ts";
import { Process } from "../../harness/process.ts";
import { pythonTool } from "../../harness/python.ts";
import { until } from "../../harness/wait.ts";

const FIXTURES = join(import.meta.dirname, "../../fixtures");
const HOSTS = {
  "TypeScript v1": [process.execPath, join(FIXTURES, "hosts/oauth-host.ts"), "v1"],
  "TypeScript v2": [process.execPath, join(FIXTURES, "hosts/oauth-host.ts"), "v2"],
  Python: [pythonTool("python"), join(FIXTURES, "python/oauth_host.py")],
} as const;
const Keys = z.object({ keys: z.array(z.object({ id: z.string(), name: z.string().nullable() })) });

async function allow(t: TestContext, link: string, client: string): Promise<void> {
  const page = await (await newBrowser(t)).newPage();
  await page.goto(link);
  await shows(page.locator("body"), client);
  await buttonIn(page.locator("body"), "Allow").click();
  await page.waitForURL(/\/callback\?/);
}

test("hosts sign in by OAuth", async (t) => {
  const platform = await Listener.start(t, async (request, response) => {
    const query = Object.fromEntries(urlOf(request).searchParams);
    const link = jsonOf(await alice.request("POST", "/v1/page-links", query));
    response.writeHead(303, { location: z.object({ url: z.string() }).parse(link).url }).end();
  });
  const proxy = new RoundRobin();
  const cluster = await startCluster(t, { loginUrl: platform.origin, startProxy: proxy.start });
  const [alice, url] = [cluster.tenant("alice").at(cluster.replicas[0]), `${cluster.origin}/mcp`];
  const { endpoint } = await remoteServer(t, { era: "stateless", transport: "http" });
  jsonOf(await alice.request("PUT", `${AGENT}/servers/box`, { url: endpoint.url }));
  let calls = 0;

  for (const [name, [command, ...args]] of Object.entries(HOSTS)) {
    await t.test(`the SDK for ${name} calls, refreshes, and is cut off`, async (t) => {
      proxy.exchanges.length = 0;
      const host = new Process(t, { command, args: [...args, url] });
      const links = () => host.output.stdout.match(/(?<=^open: )\S+(?=\n)/gm) ?? [];
      const call = async () => {
        const start = host.output.stdout.length;
        host.write("box_count\n");
        const answer = () => /^(result|failed): .*\n/m.exec(host.output.stdout.slice(start))?.[0];
        calls += 1;
        assert.match(await until("the call ends", answer), new RegExp(`"text":"${calls}"`));
      };
      await allow(t, await host.printed("stdout", /(?<=open: )\S+(?=\n)/), name);
      await call();

      proxy.spoilToken();
      await call();
      const steps = proxy.exchanges.filter(({ path }) => path.startsWith("/oauth/"));
      const refreshes = steps.filter(({ body }) => body.includes("grant_type=refresh_token"));
      assert.deepEqual([...new Set(refreshes.map(({ status }) => status))], [200]);
      assert.ok(new Set(steps.map(({ upstream }) => upstream)).size > 1);
      assert.equal(links().length, 1);

      const { keys } = Keys.parse(jsonOf(await alice.request("GET", "/v1/keys")));
      const grant = keys.find((key) => key.name === name);
      assert.equal((await alice.request("DELETE", `/v1/keys/${grant?.id}`)).status, 204);
      for (const { origin } of cluster.replicas) {
        const ask = () => fetch(`${origin}/mcp`, { headers: { authorization: proxy.bearer } });
        await until("the replica refuses the token", async () => (await ask()).status === 401);
      }
      host.write("box_count\n");
      await until("the host asks for a new sign-in", () => links().length > 1);
      assert.equal(host.output.stdout.match(/^result: /gm)?.length, 2);
    });
  }

  await t.test("the conformance suite's scenarios for an authorization server pass", async (t) => {
    const port = await freePort();
    const metadata = {
      client_name: "Suite",
      token_endpoint_auth_method: "none",
      redirect_uris: [`http://127.0.0.1:${port}/callback`],
    };
    const registration = await fetch(`${cluster.origin}/oauth/register`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(metadata),
    });
    const { client_id } = z.object({ client_id: z.string() }).parse(await registration.json());
    const options = ["--client-id", client_id, "--resource", url, "--port", `${port}`];
    const { suite, finished } = startSuite(t, "authorization", "--url", cluster.origin, ...options);
    await allow(t, await suite.printed("stdout", /^http\S+(?=\n)/m), "Suite");
    const { checksOf } = await finished();
    assertPassed(checksOf("authorization-server-metadata-endpoint"), [
      "authorization-server-metadata",
      "authorization-server-metadata-cimd",
    ]);
    assertPassed(checksOf("authorization-code-grant"), ["authorization-code-grant"]);
  });
});
