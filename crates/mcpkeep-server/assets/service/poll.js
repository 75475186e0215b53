// Keeps current what the event stream does not cover.

/**
 * Runs `work` now, and again `pause` milliseconds after each run, while `element` can be seen.
 * @param {Element} element It stops once this has left the document.
 * @param {number} pause
 * @param {() => Promise<void>} work It reports its own failures.
 */
export async function pollWhileShown(element, pause, work) {
  await work();
  for (;;) {
    await new Promise((over) => setTimeout(over, pause));
    if (!element.isConnected) return;
    if (!document.hidden && element.checkVisibility()) await work();
  }
}

/**
 * Calls that come while `work` runs are merged into one more run, which they wait for.
 * @param {() => Promise<void>} work It reports its own failures.
 */
export function oneAtATime(work) {
  let last = Promise.resolve();
  let isQueued = false;
  return () => {
    if (isQueued) return last;
    isQueued = true;
    last = last.then(() => {
      isQueued = false;
      return work();
    });
    return last;
  };
}
