import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";
import { type Browser, type BrowserContext, chromium, type Locator } from "playwright-core";
import { defer } from "./cleanup.ts";
import { PATIENCE_MS } from "./wait.ts";

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-proxy-server",
  // The issuer's stock pages ask for a web font. Nothing may leave loopback.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

let launched: Promise<Browser> | undefined;
after(async () => (await launched)?.close());

function launch(): Promise<Browser> {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((at) => join(at, "chromium"));
  const executablePath = candidates.find(existsSync);
  assert.ok(executablePath, "these tests need `chromium` on PATH");
  return chromium.launch({ executablePath, args: FLAGS, timeout: PATIENCE_MS });
}

/** A browser with no cookies. The test fails if a script throws, or breaks a page's policy. */
export async function newBrowser(t: TestContext): Promise<BrowserContext> {
  launched ??= launch();
  const context = await (await launched).newContext({ reducedMotion: "reduce", locale: "en-GB" });
  context.setDefaultTimeout(PATIENCE_MS);
  const faults: string[] = [];
  context.on("weberror", (thrown) => faults.push(String(thrown.error().stack)));
  context.on("console", (message) => {
    if (/Content Security Policy|Trusted ?(Type|HTML)/i.test(message.text())) {
      faults.push(message.text());
    }
  });
  defer(t, async () => {
    for (const page of "passed" in t && t.passed ? [] : context.pages()) {
      const text = await page.innerText("body", { timeout: 5000 }).catch(String);
      t.diagnostic(`${page.url()} shows:\n${text.slice(0, 2000)}`);
    }
    await context.close();
    assert.deepEqual(faults, []);
  });
  return context;
}

/** Waits until `text` is visible in `place`. A string is matched as a part, in any case. */
export function shows(place: Locator, text: string | RegExp): Promise<void> {
  return place.getByText(text).filter({ visible: true }).first().waitFor();
}

export function buttonIn(place: Locator, name: string): Locator {
  return place.getByRole("button", { name, exact: true });
}
