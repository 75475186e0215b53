import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { parse } from "yaml";
import { z } from "zod";
import { onLoopback } from "../fixtures/on-loopback.ts";
import { scratchDirectory } from "./cleanup.ts";
import { type Era, REVISION } from "./host.ts";
import { type Exit, Process } from "./process.ts";
import { PATIENCE_MS } from "./wait.ts";

const PACKAGE = "@modelcontextprotocol/conformance";
const RESULT_PREFIXES: Record<string, string> = {
  server: "server-",
  authorization: "authorization-server-",
};

const Checks = z.array(
  z.object({
    id: z.string(),
    status: z.string(),
    errorMessage: z.string().optional(),
    details: z.record(z.string(), z.unknown()).optional(),
  }),
);
export type Checks = z.infer<typeof Checks>;

/** The scenarios that the suite scores for an era, from its own list. */
export function scoredScenarios(era: Era, side: "client" | "server"): string[] {
  const file = new URL(import.meta.resolve(`${PACKAGE}/requirements/${REVISION[era]}.yaml`));
  return z.array(z.string()).parse(parse(readFileSync(file, "utf8"))[side]);
}

export interface SuiteRun {
  exit: Exit;
  checksOf(scenario: string): Checks;
}

export function runSuite(t: TestContext, ...args: string[]): Promise<SuiteRun> {
  return startSuite(t, ...args, "--timeout", String(PATIENCE_MS)).finished();
}

export function startSuite(t: TestContext, ...args: string[]) {
  const results = scratchDirectory(t);
  const command = onLoopback(`${PACKAGE}/dist/index.js`, ...args, "-o", results);
  const env = { PATH: process.env.PATH ?? "", HOME: scratchDirectory(t) };
  const suite = new Process(t, { ...command, env }, "");
  const prefix = RESULT_PREFIXES[args[0] ?? ""] ?? "";
  const finished = async () => resultsOf(await suite.exited(4 * PATIENCE_MS), results, prefix);
  return { suite, finished };
}

function resultsOf(exit: Exit, results: string, prefix: string): SuiteRun {
  const files = readdirSync(results, { recursive: true, encoding: "utf8" });
  const checksOf = (scenario: string) => {
    const file = files.find(
      (path) => path.replace(/-\d{4}-\d\d-\d\dT[^/]+\/checks\.json$/, "") === prefix + scenario,
    );
    assert.ok(file, `the suite saved no result for ${scenario}:\n${exit.stderr.slice(-2000)}`);
    return Checks.parse(JSON.parse(readFileSync(join(results, file), "utf8")));
  };
  return { exit, checksOf };
}

/** Runs every server scenario of an era against `url`, one after another. */
export function runServerScenarios(t: TestContext, era: Era, url: string): Promise<SuiteRun> {
  return runSuite(t, "server", "--url", url, "--requirements", REVISION[era]);
}

export function passedIds(checks: Checks): string[] {
  return [...new Set(checks.filter(({ status }) => status === "SUCCESS").map(({ id }) => id))];
}

/** No check failed or warned, and each of `required` passed. */
export function assertPassed(checks: Checks, required: readonly string[] = []): void {
  const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  assert.deepEqual(faults, []);
  const passed = passedIds(checks);
  assert.notEqual(passed.length, 0, "no check passed");
  const missing = required.filter((id) => !passed.includes(id));
  assert.deepEqual(missing, [], `these checks never passed: ${missing}; these did: ${passed}`);
}
