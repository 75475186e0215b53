import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { connectHost, type Era, type Host, type HostOptions } from "../../harness/host.ts";
import { assertState, Mcpkeep } from "../../harness/mcpkeep.ts";

const PROBE = join(import.meta.dirname, "../../fixtures/probe.ts");

export interface Probe {
  mcpkeep: Mcpkeep;
  /** The process id of each start since the server was added. */
  starts(): number[];
  host(era?: Era, options?: HostOptions): Promise<Host>;
}

/** A store with the probe as the server `probe`. If it is `exclusive`, only one copy can run. */
export async function withProbe(
  t: TestContext,
  options: string[],
  exclusive = false,
): Promise<Probe> {
  const [mcpkeep, folder] = [new Mcpkeep(t), scratchDirectory(t)];
  const file = join(folder, "starts");
  // An abstract socket, which ends with its process as a port does, and needs no free number.
  const args = [PROBE, file, ...(exclusive ? [`@${folder}`] : [])];
  assertState(await mcpkeep.add("probe", { command: process.execPath, args }, ...options), "ready");
  writeFileSync(file, "");
  return {
    mcpkeep,
    starts: () => readFileSync(file, "utf8").split("\n").filter(Boolean).map(Number),
    host: (era = "handshake", hostOptions = {}) =>
      connectHost(t, era, mcpkeep.command("stdio", "--only", "probe"), hostOptions),
  };
}
