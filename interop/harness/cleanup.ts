import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

type Step = () => unknown;

const pending = new WeakMap<TestContext, Step[]>();

/** Runs `step` when the test ends. Unlike `t.after`, last in is first out, and every step runs. */
export function defer(t: TestContext, step: Step): void {
  const known = pending.get(t);
  if (known) {
    known.unshift(step);
    return;
  }
  const steps = [step];
  pending.set(t, steps);
  t.after(async () => {
    const errors: unknown[] = [];
    for (const next of steps) {
      try {
        await next();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw new AggregateError(errors, "clean-up failed");
  });
}

/** Adds the end of a process's log to the report, if the test fails. */
export function showOnFailure(t: TestContext, title: string, log: () => string): void {
  defer(t, () => {
    const passed = "passed" in t && t.passed;
    if (!passed && log()) t.diagnostic(`${title}:\n${log().slice(-4000)}`);
  });
}

/** An empty directory that lasts as long as the test. */
export function scratchDirectory(t: TestContext): string {
  const path = mkdtempSync(join(tmpdir(), "mcpkeep-interop-"));
  defer(t, () => rm(path, { recursive: true, force: true, maxRetries: 5 }));
  return path;
}
