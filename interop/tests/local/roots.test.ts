import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { connectHost, ERAS, type Host, textOf } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";

const FILESYSTEM = join(
  import.meta.dirname,
  "../../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
);

async function withFilesystem(t: TestContext, ...options: string[]) {
  const mcpkeep = new Mcpkeep(t);
  const folder = () => realpathSync(scratchDirectory(t));
  const [given, one, other] = [folder(), folder(), folder()];
  const server = { command: process.execPath, args: [FILESYSTEM, given] };
  assertState(await mcpkeep.add("files", server, ...options), "ready");
  return { mcpkeep, given, one, other };
}

async function allowed(host: Host): Promise<string[]> {
  return textOf(await host.call("files_list_allowed_directories"))
    .split("\n")
    .slice(1);
}

for (const era of ERAS) {
  for (const options of [[], ["--lazy"], ["--shared"]]) {
    test(`a ${era} host's roots reach the first call over stdio, and follow changes ${options}`, async (t) => {
      const { mcpkeep, one, other } = await withFilesystem(t, ...options);
      const host = await connectHost(t, era, mcpkeep.command("stdio"), { roots: [one] });

      assert.deepEqual(await allowed(host), [one]);
      await host.setRoots([other]);
      assert.deepEqual(await allowed(host), [other]);
    });
  }

  test(`${era} hosts on one endpoint each have their own roots`, async (t) => {
    const { mcpkeep, given, one, other } = await withFilesystem(t);
    const endpoint = await mcpkeep.httpEndpoint();
    const first = await connectHost(t, era, endpoint, { roots: [one] });
    const second = await connectHost(t, era, endpoint, { roots: [other] });
    const rootless = await connectHost(t, era, endpoint);
    const all = () => Promise.all([first, second, rootless].map(allowed));

    assert.deepEqual(await all(), [[one], [other], [given]]);
    await first.setRoots([one, other]);
    assert.deepEqual(await all(), [[one, other], [other], [given]]);
  });
}

test("hosts with different roots never get each other's from a shared server", async (t) => {
  const { mcpkeep, given, one, other } = await withFilesystem(t, "--shared");
  const stdio = mcpkeep.command("stdio");
  const hosts = [
    await connectHost(t, "handshake", stdio, { roots: [one] }),
    await connectHost(t, "stateless", stdio, { roots: [other] }),
    await connectHost(t, "handshake", stdio),
  ];

  assert.deepEqual(await Promise.all(hosts.map(allowed)), [[one], [other], [given]]);
});
