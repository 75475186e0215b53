#!/usr/bin/env node
// Runs the binary of the package that npm chose for this platform.

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { isatty } from "node:tty";

const isWindows = process.platform === "win32";

/** @returns {string} */
function findBinary() {
  const name = `@mcpkeep/${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/bin/mcpkeep${isWindows ? ".exe" : ""}`);
  } catch {
    console.error(`error: ${name}, which has mcpkeep's binary, is not installed`);
    console.error("hint: install with optional dependencies, or build mcpkeep from its source");
    process.exit(1);
  }
}

/**
 * Where Node cannot replace itself, it waits for the binary, and ends as that did.
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  const child = spawn(binary, args, { stdio: "inherit" });
  // SIGKILL cannot be passed on, but it closes the watchdog's input. Windows ends the child itself.
  const watchdog = isWindows
    ? undefined
    : spawn("/bin/sh", ["-c", 'read -r _; kill "$0"', String(child.pid)], {
        stdio: ["pipe", "ignore", "ignore"],
        detached: true,
      });
  // A console signals the child too, and mcpkeep takes a second signal as "stop at once".
  const isAtTerminal = [0, 1, 2].some(isatty);
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])) {
    process.on(signal, () => {
      if (!isWindows && !(signal === "SIGINT" && isAtTerminal)) child.kill(signal);
    });
  }
  child.on("error", (error) => {
    console.error(`error: cannot start ${binary}: ${error.message}`);
    process.exit(1);
  });
  child.on("exit", (code, signal) => {
    watchdog?.kill("SIGKILL");
    if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
    process.exit(code ?? 1);
  });
}

const [binary, args] = [findBinary(), process.argv.slice(2)];
if (process.execve && !isWindows) process.execve(binary, [binary, ...args], process.env);
else runAsChild(binary, args);
