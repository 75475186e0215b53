import assert from "node:assert/strict";
import { renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { TestContext } from "node:test";
import { z } from "zod";
import { Mcpkeep } from "../harness/mcpkeep.ts";
import type { Command, Process } from "../harness/process.ts";
import { PATIENCE_MS } from "../harness/wait.ts";
import { Store } from "./store.ts";

const DAY_SECONDS = 24 * 60 * 60;

/** One `mcpkeep serve` on SQLite, whose wall clock can be set forward. */
export class Service {
  readonly mcpkeep: Mcpkeep;
  readonly store: Store;
  readonly #offsetFile: string;
  #daysAhead = 0;
  #key = "";
  #origin = "";

  static async start(t: TestContext): Promise<Service> {
    const service = new Service(new Mcpkeep(t));
    const { mcpkeep } = service;
    const made = await mcpkeep.json("key", "create", "--admin");
    service.#key = z.object({ key: z.string() }).parse(made).key;
    service.store.skipVersions();
    service.skipDays(0);
    assert.ok(process.env.LIBFAKETIME, "LIBFAKETIME is not set: run scripts/soak");
    Object.assign(mcpkeep.env, {
      LD_PRELOAD: process.env.LIBFAKETIME,
      FAKETIME_TIMESTAMP_FILE: service.#offsetFile,
      FAKETIME_CACHE_DURATION: "1",
      FAKETIME_DISABLE_SHM: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "1",
      NO_FAKE_STAT: "1",
    });
    service.#origin = await mcpkeep.serve("--allow-commands", "--allow-private", "127.0.0.1/32");
    return service;
  }

  private constructor(mcpkeep: Mcpkeep) {
    this.mcpkeep = mcpkeep;
    this.store = new Store(mcpkeep.home);
    this.#offsetFile = join(dirname(mcpkeep.home), "clock");
  }

  get origin(): string {
    return this.#origin;
  }

  get process(): Process {
    return this.mcpkeep.processes.at(-1) ?? assert.fail("nothing was started");
  }

  /** The testkit's server, which starts in far less time than one on Node. */
  get localServer(): Command {
    const command = join(dirname(this.mcpkeep.command().command), "mcpkeep-testkit");
    return { command, args: ["stdio"] };
  }

  /** The time by its clock, in seconds. */
  get now(): number {
    return Math.floor(Date.now() / 1000) + this.#daysAhead * DAY_SECONDS;
  }

  skipDays(days: number): void {
    this.#daysAhead += days;
    writeFileSync(`${this.#offsetFile}.new`, `+${this.#daysAhead}d\n`);
    renameSync(`${this.#offsetFile}.new`, this.#offsetFile);
  }

  /** A request with the admin key. `route` is a method and a path. */
  send(route: string, body?: object, tenant?: string, signal?: AbortSignal): Promise<Response> {
    const [method, path] = route.split(" ");
    return fetch(`${this.#origin}${path}`, {
      method,
      headers: {
        Authorization: `Bearer ${this.#key}`,
        "Content-Type": "application/json",
        ...(tenant && { "Mcpkeep-Tenant": tenant }),
      },
      body: body && JSON.stringify(body),
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
    });
  }

  /** As `send`, for a request that must succeed. */
  async ask(route: string, body?: object, tenant?: string): Promise<unknown> {
    const response = await this.send(route, body, tenant);
    const text = await response.text();
    assert.ok(response.ok, `${route} answered ${response.status}: ${text}`);
    return text && JSON.parse(text);
  }

  /** The sum of a metric's series. */
  async metric(name: string): Promise<number> {
    const text = await (await this.send("GET /metrics")).text();
    const series = [...text.matchAll(new RegExp(`^mcpkeep_${name}(?:\\{.*\\})? (\\S+)$`, "gm"))];
    assert.ok(series.length > 0, `no ${name} in:\n${text}`);
    return series.reduce((sum, [, value]) => sum + Number(value), 0);
  }
}
