import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { z } from "zod";
import { scratchDirectory } from "./cleanup.ts";
import { type Endpoint, ToolResult } from "./host.ts";
import { type Command, describe, type Exit, Process } from "./process.ts";

export const EXIT = { done: 0, failed: 1, usage: 2, signInNeeded: 3, unavailable: 4 } as const;

const BINARY = resolve(
  process.env.MCPKEEP_BIN ?? join(import.meta.dirname, "../../target/debug/mcpkeep"),
);

function built(path: string): string {
  assert.ok(existsSync(path), `${path} is missing: run \`cargo build --bins --examples\``);
  return path;
}

/** The path of one of the library's compiled examples. */
export function example(name: string): string {
  return built(join(dirname(BINARY), "examples", name));
}

export const Status = z.looseObject({
  name: z.string(),
  state: z.enum(["idle", "connecting", "ready", "needs_auth", "retrying", "failed", "disabled"]),
  transport: z.string().nullish(),
  protocol_version: z.string().nullish(),
  tool_count: z.number().nullish(),
  auth_url: z.string().nullable(),
  auth_url_expires_at: z.string().nullish(),
});
export type Status = z.infer<typeof Status>;

export function assertState(status: Status, state: Status["state"]): void {
  assert.equal(status.state, state, `expected ${state}: ${JSON.stringify(status)}`);
}

/** The link of a status that must be waiting for sign-in. */
export function linkOf(status: Status): string {
  assertState(status, "needs_auth");
  assert.ok(status.auth_url, `no link in ${JSON.stringify(status)}`);
  return status.auth_url;
}

export function assertExit(exit: Exit, code: number): void {
  assert.equal(exit.code, code, `expected exit code ${code}\n${describe(exit)}`);
}

/** The binary, with a home of its own. Every method starts a new process. */
export class Mcpkeep {
  readonly home: string;
  /** The whole environment of each later process, so that the user's own settings stay out. */
  readonly env: Record<string, string>;
  /** Every process that `start` began. */
  readonly processes: Process[] = [];
  readonly #t: TestContext;

  constructor(t: TestContext, env: Record<string, string> = {}) {
    const scratch = scratchDirectory(t);
    this.#t = t;
    this.home = join(scratch, "home");
    this.env = { PATH: process.env.PATH ?? "", HOME: scratch, ...env };
  }

  command(...args: string[]): Command {
    return { command: built(BINARY), args: ["--home", this.home, ...args], env: { ...this.env } };
  }

  /** Standard input stays open, unless `input` is given. */
  start(args: string[], input?: string): Process {
    const started = new Process(this.#t, this.command(...args), input);
    this.processes.push(started);
    return started;
  }

  run(...args: string[]): Promise<Exit> {
    return this.start(args, "").exited();
  }

  /** Runs a command that must succeed, and gives what it printed under `--json`. */
  async json(...args: string[]): Promise<unknown> {
    const exit = await this.run("--json", ...args);
    assertExit(exit, EXIT.done);
    return JSON.parse(exit.stdout);
  }

  async add(name: string, server: Endpoint, ...options: string[]): Promise<Status> {
    const target = "url" in server ? [server.url] : ["--", server.command, ...server.args];
    return Status.parse(await this.json("add", name, ...options, ...target));
  }

  async status(name: string): Promise<Status> {
    return Status.parse(await this.json("status", name));
  }

  async list(): Promise<Status[]> {
    return z.object({ servers: z.array(Status) }).parse(await this.json("list")).servers;
  }

  async toolNames(name: string): Promise<string[]> {
    const Tools = z.object({ tools: z.array(z.object({ name: z.string() })) });
    return Tools.parse(await this.json("tools", name)).tools.map((tool) => tool.name);
  }

  async call(name: string, tool: string, args: object = {}): Promise<ToolResult> {
    return ToolResult.parse(await this.json("call", name, tool, JSON.stringify(args)));
  }

  /** Starts `login`, and leaves it waiting for the callback. */
  async startLogin(name: string): Promise<{ login: Process; link: string }> {
    const login = this.start(["login", name, "--no-browser"]);
    const link = await login.printed("stderr", /(?<=^ *)http:\/\/\S+(?=\n)/m);
    return { login, link };
  }

  /** Starts `serve` on a free port, and gives its origin. */
  async serve(...options: string[]): Promise<string> {
    const serve = this.start(["--json", "serve", "--listen", "127.0.0.1:0", ...options]);
    const line = await serve.printed("stdout", /^.+\n/);
    return z.object({ url: z.string() }).parse(JSON.parse(line)).url;
  }

  /** Starts `serve`, and gives the agent's MCP endpoint with a key to it. */
  async httpEndpoint(): Promise<Endpoint> {
    const { key } = z.object({ key: z.string() }).parse(await this.json("key", "create"));
    return { url: `${await this.serve()}/mcp`, headers: { Authorization: `Bearer ${key}` } };
  }
}
