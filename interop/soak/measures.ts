import { readdirSync, readFileSync, statSync } from "node:fs";
import type { Service } from "./service.ts";
import type { Sample } from "./verdict.ts";

/** What Linux counts CPU time in, on every architecture in use. */
const TICKS_PER_SECOND = 100;

/** Empty once the process has gone. */
function proc(pid: number | undefined, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** The fields of `stat` from the state on, since the name before them may hold spaces. */
function stat(pid: number | undefined): number[] {
  return (proc(pid, "stat").split(") ").at(-1) ?? "").split(" ").map(Number);
}

/** Zombies count, since they are a leak too. */
export function descendants(service: Service): { pid: number; command: string }[] {
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  const parents = new Map(pids.map((pid) => [pid, stat(pid)[1]]));
  const below = (parent: number | undefined): number[] =>
    pids.filter((pid) => parents.get(pid) === parent).flatMap((pid) => [pid, ...below(pid)]);
  return below(service.process.pid).map((pid) => ({
    pid,
    command: proc(pid, "cmdline").split("\0")[0] ?? "",
  }));
}

export function cpuSeconds(service: Service): number {
  const [user = 0, system = 0] = stat(service.process.pid).slice(11);
  return (user + system) / TICKS_PER_SECOND;
}

export async function sample(service: Service): Promise<Sample> {
  const { store } = service;
  const { pid } = service.process;
  return {
    memoryKiB: Number(/RssAnon:\s*(\d+)/.exec(proc(pid, "status"))?.[1]),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    tasks: await service.metric("tasks"),
    children: descendants(service).length,
    databaseKiB: store.kiB,
    walKiB: Math.ceil(statSync(`${store.file}-wal`).size / 1024),
    rows: store.rows,
    commitsInFeed: store.commitsInFeed,
  };
}
