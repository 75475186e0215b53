import { setTimeout as sleep } from "node:timers/promises";

/** How long any one thing may take. Only a failing test waits this long. */
export const PATIENCE_MS = 90_000;

type Nothing = false | null | undefined;

/** Polls until `probe` gives a truthy value. An error from `probe` ends the wait at once. */
export async function until<T>(
  what: string,
  probe: () => T | Nothing | Promise<T | Nothing>,
  patienceMs: number = PATIENCE_MS,
): Promise<T> {
  const deadline = performance.now() + patienceMs;
  for (let pause = 10; performance.now() < deadline; pause = Math.min(pause * 2, 250)) {
    const found = await probe();
    if (found) return found;
    await sleep(pause);
  }
  throw new Error(`gave up waiting until ${what}`);
}
