import { execFile } from "node:child_process";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { promisify } from "node:util";
import { defer, scratchDirectory } from "./cleanup.ts";

const SCRIPT = join(import.meta.dirname, "../../scripts/postgres");

export interface Postgres {
  url: string;
  /** Ends the server at once, so that its next start has to recover. */
  crash(): Promise<unknown>;
  start(): Promise<unknown>;
}

/** A PostgreSQL server that lasts as long as the test. */
export async function startPostgres(t: TestContext): Promise<Postgres> {
  const folder = scratchDirectory(t);
  const run = (action: string) => promisify(execFile)(SCRIPT, [action, folder]);
  defer(t, () => run("crash"));
  const { stdout } = await run("new");
  return { url: stdout.trim(), crash: () => run("crash"), start: () => run("start") };
}
