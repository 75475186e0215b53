// The demo server of mcpkeep-testkit, and a browser that signs in to it.

import assert from "node:assert/strict";
import { dirname, join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { Process } from "../../harness/process.ts";
import { EXE, native } from "./platform.ts";

const { MCPKEEP_BIN = join(import.meta.dirname, "../../../target/debug/mcpkeep") } = process.env;
export const DEMO = resolve(
  process.env.DEMO_BIN ?? join(dirname(MCPKEEP_BIN), `mcpkeep-testkit${EXE}`),
);

/** Starts the server, and gives its URL. */
export function startDemo(t: TestContext): Promise<string> {
  const demo = new Process(t, native({ command: DEMO, args: [] }));
  return demo.printed("stdout", /http:\/\/\S+(?=\s)/);
}

export class Browser {
  readonly #cookies = new Map<string, string>();

  /** Follows redirects, and gives the last page, which must be a success. */
  async visit(address: string | URL, init: RequestInit = {}): Promise<string> {
    const url = new URL(address);
    assert.equal(url.hostname, "127.0.0.1", `the browser stays on loopback, not ${url}`);
    const cookie = [...this.#cookies.values()].join("; ");
    const headers = { ...init.headers, cookie };
    const response = await fetch(url, { ...init, headers, redirect: "manual" });
    for (const line of response.headers.getSetCookie()) {
      this.#cookies.set(line.replace(/=.*/, ""), line.replace(/;.*/, ""));
    }
    const [page, next] = [await response.text(), response.headers.get("location")];
    assert.ok(response.status < 400, `${url} answered ${response.status}:\n${page}`);
    return next && !response.ok ? this.visit(new URL(next, url)) : page;
  }

  /** Opens a sign-in link, and presses Allow. */
  async allow(link: string): Promise<void> {
    const ticket = /name="ticket" value="([^"]+)/.exec(await this.visit(link))?.[1];
    assert.ok(ticket, `${link} asks for no consent`);
    const body = new URLSearchParams({ ticket, decision: "allow" });
    await this.visit(link.replace(/\/authorize.*/, "/consent"), { method: "POST", body });
  }
}
