// What differs between the systems that the main job runs on, Wine among them.

import { chmodSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { Mcpkeep } from "../../harness/mcpkeep.ts";
import { type Command, isRunning } from "../../harness/process.ts";

const RUNNER = process.env.MCPKEEP_RUNNER;
export const isWine = RUNNER === "wine";
export const isWindows = isWine || process.platform === "win32";
export const EXE = isWindows ? ".exe" : "";

/** The `PATH` of a host that was started from the desktop. */
export const BARE_PATH = isWindows ? "C:\\Windows\\System32" : "/usr/bin:/bin:/usr/sbin:/sbin";

/** A path of ours as mcpkeep spells it. */
export function theirPath(path: string): string {
  return isWine ? `Z:${path.replaceAll("/", "\\")}` : path;
}

/** The reverse of `theirPath`. */
export function ourPath(path: string): string {
  return isWine ? path.replace(/^Z:/, "").replaceAll("\\", "/") : path;
}

/** How to start a program that was built for the platform under test. */
export function native({ command, args, env = {} }: Command): Command {
  if (!isWine) return { command, args, env };
  const { WINEPREFIX = "", WINEDEBUG = "", PATH = "" } = process.env;
  const wine = { WINEPREFIX, WINEDEBUG, WINEPATH: env.PATH ?? "", PATH, LANG: "C.UTF-8" };
  return { command: "wine", args: [command, ...args], env: { ...env, ...wine } };
}

/** As `native`, without `PATHEXT`, which Wine sets for every program that it starts. */
export function nativeWithoutPathext({ command, args, env }: Command): Command {
  if (!isWine) return { command, args, env };
  const line = ["/c", "set", "PATHEXT=&", theirPath(command), ...args];
  return native({ command: "cmd", args: line, env });
}

/** The binary under test. Claude Code's file is in its scratch folder. */
export class Installed extends Mcpkeep {
  readonly scratch = this.env.HOME ?? "";

  constructor(t: TestContext) {
    super(t);
    this.env.CLAUDE_CONFIG_DIR = theirPath(this.scratch);
  }

  override command(...args: string[]): Command {
    const { command, env } = super.command();
    const words = ["--home", theirPath(this.home), ...args];
    return RUNNER && !isWine
      ? { command: RUNNER, args: [command, ...words], env }
      : native({ command, args: words, env });
  }
}

/** Writes a script that runs a program with the script's arguments, as `npx` and `npx.cmd` do. */
export function writeScript(folder: string, name: string, program: string): void {
  const file = join(folder, isWindows ? `${name}.cmd` : name);
  const quoted = `"${theirPath(program)}"`;
  writeFileSync(file, isWindows ? `@${quoted} %*\r\n` : `#!/bin/sh\n${quoted} "$@"\n`);
  chmodSync(file, 0o755);
}

/** Whether one of these processes of `program` runs. Wine's process ids are not the system's. */
export function anyRuns(program: string, pids: number[]): boolean {
  if (!isWine) return pids.some(isRunning);
  return readdirSync("/proc").some((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith(theirPath(program));
    } catch {
      return false;
    }
  });
}
