import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { z } from "zod";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { connectHost, type Era, type Host, type HostOptions } from "../../harness/host.ts";
import { Mcpkeep } from "../../harness/mcpkeep.ts";

export function jsonFile(t: TestContext, content: object): string {
  const path = join(scratchDirectory(t), "file.json");
  writeFileSync(path, JSON.stringify(content));
  return path;
}

/** A host on `stdio`, whose catalog has `ledger`: a server on loopback that needs a sign-in. */
export async function hostWithCatalog(t: TestContext, era: Era, options: HostOptions = {}) {
  const { endpoint, issuer } = await protectedServer(t);
  const entry = { id: "ledger", title: "Ledger", description: "Tallies sheep.", url: endpoint.url };
  const file = jsonFile(t, { servers: [entry] });
  const mcpkeep = new Mcpkeep(t);
  const stdio = mcpkeep.command("stdio", "--catalog", "--catalog-file", file);
  return { mcpkeep, issuer, host: await connectHost(t, era, stdio, options) };
}

/** The data of one of mcpkeep's own tools. */
export async function dataOf<T>(
  host: Host,
  tool: string,
  args: Record<string, unknown>,
  shape: z.ZodType<T>,
): Promise<T> {
  const result = await host.call(tool, args);
  assert.ok(!result.isError, `${tool} failed: ${JSON.stringify(result)}`);
  return shape.parse(result.structuredContent);
}

/** Enables `ledger`, and gives what the model is told, which must be this outcome. */
export async function enable(host: Host, outcome: string) {
  const Told = z.object({
    outcome: z.string(),
    message: z.string(),
    auth_url: z.string().nullish(),
  });
  const told = await dataOf(host, "mcp_enable_server", { server: "ledger" }, Told);
  assert.equal(told.outcome, outcome, told.message);
  return told;
}

/** The servers whose tools a list has now. */
export async function listedServers(host: Host): Promise<string[]> {
  const prefixes = (await host.toolNames()).map((name) => name.replace(/_.*/, ""));
  return [...new Set(prefixes)].filter((prefix) => prefix !== "mcp").sort();
}
