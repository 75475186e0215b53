// Run by scripts/soak.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertExit, EXIT } from "../harness/mcpkeep.ts";
import { isRunning } from "../harness/process.ts";
import { until } from "../harness/wait.ts";
import { cpuSeconds, descendants, sample } from "./measures.ts";
import { Service } from "./service.ts";
import { FEWEST_SAMPLES, judge, type Sample } from "./verdict.ts";
import { Workload } from "./workload.ts";

const MINUTES = Number(process.argv[2]);
const WARM_UP_CYCLES = 3;
/** What keeps a reader's cursor valid is kept for a year, and nothing for longer. */
const DAYS_PER_CYCLE = 367;
/** The service prunes once a minute, and so sets the pace of the cycles. */
const PRUNE_PATIENCE_MS = 180_000;

/** Goes on calling until all that the cycle left behind has aged and been cleared away. */
async function letAYearPass(service: Service, workload: Workload): Promise<void> {
  service.skipDays(DAYS_PER_CYCLE);
  const { now } = service;
  const isCleared = async () => {
    await workload.callEveryServer();
    await sleep(1000);
    return service.store.dueBy(now - 60) === 0;
  };
  await until("every record that is due has been dealt with", isCleared, PRUNE_PATIENCE_MS);
}

test(`the service stays flat for ${MINUTES} minutes`, async (t) => {
  const service = await Service.start(t);
  const workload = await Workload.start(t, service);
  const began = performance.now();
  const seconds = () => Math.round((performance.now() - began) / 1000);
  const steady: Sample[] = [];
  for (let cycle = 1; seconds() < MINUTES * 60; cycle += 1) {
    let isDone = false;
    await t.test(`cycle ${cycle}`, async (t) => {
      await workload.cycle(t, cycle);
      isDone = true;
    });
    assert.ok(isDone, `cycle ${cycle} failed`);
    await letAYearPass(service, workload);
    if (cycle === 1) service.store.fillFeed();
    const measured = await sample(service);
    if (cycle > WARM_UP_CYCLES) steady.push(measured);
    console.log(JSON.stringify({ seconds: seconds(), ...measured }));
  }

  const { grants, refreshes, reuses } = workload.issuerCounts;
  const { user, system } = process.cpuUsage();
  console.table({
    seconds: seconds(),
    calls: await service.metric("call_duration_seconds_count"),
    commits: service.store.commits,
    "sign-ins": grants,
    refreshes,
    "CPU seconds of the service": Math.round(cpuSeconds(service)),
    "CPU seconds of this script": Math.round((user + system) / 1e6),
  });

  const children = descendants(service);
  assertExit(await service.process.kill("SIGTERM"), EXIT.done);
  await until("its children have ended", () => !children.some(({ pid }) => isRunning(pid)));
  assert.doesNotMatch(service.process.output.stderr, /panicked/);
  assert.equal(reuses, 0, "a refresh token was spent twice");
  assert.ok(
    steady.length >= FEWEST_SAMPLES,
    `only ${steady.length} cycles came after the warm-up: run for ten minutes or more`,
  );
  const verdicts = judge(steady);
  console.table(verdicts);
  assert.deepEqual(
    verdicts.filter(({ isFlat }) => !isFlat),
    [],
  );
});
