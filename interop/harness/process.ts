import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import type { TestContext } from "node:test";
import { defer, showOnFailure } from "./cleanup.ts";
import { until } from "./wait.ts";

/** A program to start. `env` is its whole environment. */
export interface Command {
  command: string;
  args: string[];
  env?: Record<string, string>;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** A running program, killed when the test ends. */
export class Process {
  readonly output = { stdout: "", stderr: "" };
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #title: string;
  #exit: Exit | undefined;

  constructor(t: TestContext, { command, args, env = {} }: Command, input?: string) {
    this.#title = `\`${[command, ...args].join(" ")}\``;
    this.#child = spawn(command, args, { env });
    for (const stream of ["stdout", "stderr"] as const) {
      this.#child[stream].setEncoding("utf8").on("data", (text: string) => {
        this.output[stream] += text;
      });
    }
    for (const source of [this.#child, this.#child.stdin]) {
      source.on("error", (error: Error) => {
        this.output.stderr += `${error.message}\n`;
      });
    }
    this.#child.on("close", (code, signal) => {
      this.#exit = { code, signal, ...this.output };
    });
    if (input !== undefined) this.#child.stdin.end(input);
    showOnFailure(t, this.#title, () => this.output.stderr);
    defer(t, () => this.kill("SIGKILL"));
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** Waits for `pattern` in what the program has printed, and gives the match. */
  printed(stream: "stdout" | "stderr", pattern: RegExp): Promise<string> {
    return until(`${this.#title} prints ${pattern}`, () => {
      const match = pattern.exec(this.output[stream]);
      if (!match && this.#exit) {
        throw new Error(
          `${this.#title} ended without printing ${pattern}\n${describe(this.#exit)}`,
        );
      }
      return match?.[0];
    });
  }

  write(input: string): void {
    this.#child.stdin.write(input);
  }

  exited(patienceMs?: number): Promise<Exit> {
    return until(`${this.#title} exits`, () => this.#exit, patienceMs);
  }

  kill(signal: NodeJS.Signals): Promise<Exit> {
    this.#child.kill(signal);
    return this.exited();
  }

  /** Unlike `kill`, it does not wait for the end of stderr. */
  async killAndCloseStdout(): Promise<void> {
    this.#child.kill("SIGKILL");
    await until(`the stdout of ${this.#title} closes`, () => this.#child.stdout.closed);
  }
}

export function describe({ code, signal, stdout, stderr }: Exit): string {
  return `exit: ${signal ?? code}\nstdout: ${stdout.slice(-4000)}\nstderr: ${stderr.slice(-4000)}`;
}

/** A zombie counts as gone, since a container may have no init to reap it. */
export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
