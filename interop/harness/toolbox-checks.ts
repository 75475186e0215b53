import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { Journal } from "../fixtures/sdk/journal.ts";
import { QUESTION } from "../fixtures/sdk/toolbox.ts";
import { connectHost, type Endpoint, type Era, textOf } from "./host.ts";
import { until } from "./wait.ts";

interface Route {
  era: Era;
  endpoint: Endpoint;
  /** What stands before each tool's own name at that endpoint. */
  prefix: string;
  journal: Journal;
}

/** Uses every tool of the toolbox from one host, as subtests. A relay must pass what a server does. */
export async function checkToolbox(t: TestContext, route: Route): Promise<void> {
  const { prefix, journal } = route;
  const host = await connectHost(t, route.era, route.endpoint, { answer: { colour: "teal" } });

  await t.test("a call runs once and returns its result", async () => {
    assert.ok((await host.toolNames()).includes(`${prefix}echo`));
    const message = 'naïve "text" ✓\n𝄞';
    assert.equal(textOf(await host.call(`${prefix}echo`, { message })), message);
    assert.equal(textOf(await host.call(`${prefix}count`)), "1");
    assert.equal(journal.count("counted"), 1);
  });

  await t.test("progress arrives in order while the call runs", async () => {
    const steps: string[] = [];
    const onprogress = ({ progress, total }: { progress: number; total?: number }) => {
      if (steps.push(`${progress}/${total}`) === 3) journal.record("progress-seen");
    };
    assert.equal(textOf(await host.call(`${prefix}progress`, {}, { onprogress })), "finished");
    assert.deepEqual(steps, ["1/3", "2/3", "3/3"]);
  });

  await t.test("a cancellation reaches the running tool", async () => {
    const controller = new AbortController();
    const outcome = host.call(`${prefix}wait`, {}, { signal: controller.signal }).then(
      (result) => `returned ${JSON.stringify(result)}`,
      (error: unknown) => (controller.signal.aborted ? "cancelled" : `failed with ${error}`),
    );
    await until("the tool is running", () => journal.count("waiting") === 1);
    assert.equal(journal.count("cancelled"), 0);
    controller.abort();
    assert.equal(await outcome, "cancelled");
    await until("the tool sees the cancellation", () => journal.count("cancelled") === 1);
  });

  await t.test("a question reaches the host, and its answer the tool", async () => {
    assert.equal(textOf(await host.call(`${prefix}ask`)), "teal");
    const asker = prefix.replace(/_$/, ": ");
    assert.deepEqual(host.seen.questions, [asker + QUESTION.message]);
  });

  await t.test("a change of the tool list is announced once", async () => {
    assert.ok(!(await host.toolNames()).includes(`${prefix}grown`));
    assert.equal(host.seen.listChanges, 0);
    assert.equal(textOf(await host.call(`${prefix}grow`)), "grew");
    await until("the host hears of the change", () => host.seen.listChanges > 0);
    assert.ok((await host.toolNames()).includes(`${prefix}grown`));
    assert.equal(textOf(await host.call(`${prefix}grown`)), "here");
    assert.equal(host.seen.listChanges, 1);
  });
}
