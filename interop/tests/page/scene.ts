import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import type { Locator, Page } from "playwright-core";
import { z } from "zod";
import { buttonIn, newBrowser } from "../../harness/chromium.ts";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { Mcpkeep } from "../../harness/mcpkeep.ts";
import type { Process } from "../../harness/process.ts";
import { PATIENCE_MS } from "../../harness/wait.ts";

export const BADGES = {
  idle: "Idle",
  connecting: "Connecting",
  ready: "Connected",
  needs_auth: "Needs sign-in",
  needs_token: "Needs a token",
  retrying: "Retrying",
  failed: "Failed",
  disabled: "Disabled",
} as const;

interface Options {
  env?: Record<string, string>;
  /** Where `serve` is to listen, for a test that has to know that beforehand. */
  origin?: string;
  /** Entries for a catalog file. A test may add only these, since the built-in ones are real. */
  catalog?: { id: string; title: string; description: string; url: string }[];
}

/** `serve` on a new store, and a browser with one tab. */
export class Scene {
  readonly mcpkeep: Mcpkeep;
  readonly page: Page;
  readonly body: Locator;
  /** The topmost one. */
  readonly dialog: Locator;
  origin: string;
  /** The one-time link that `serve` printed. */
  link = "";
  readonly #arguments: string[] = [];
  #serve: Process | undefined;
  #adminKey: string | undefined;

  static async start(t: TestContext, options: Options = {}): Promise<Scene> {
    const scene = new Scene(t, await (await newBrowser(t)).newPage(), options);
    await scene.serve();
    return scene;
  }

  static async loggedIn(t: TestContext, options: Options = {}): Promise<Scene> {
    const scene = await Scene.start(t, options);
    await scene.logIn();
    return scene;
  }

  private constructor(t: TestContext, page: Page, { env, catalog, origin }: Options) {
    this.origin = origin ?? "http://127.0.0.1:0";
    this.mcpkeep = new Mcpkeep(t, env);
    this.page = page;
    this.body = page.locator("body");
    this.dialog = page.getByRole("dialog").last();
    if (!catalog) return;
    const file = join(scratchDirectory(t), "catalog.json");
    writeFileSync(file, JSON.stringify({ servers: catalog }));
    this.#arguments.push("--catalog-file", file);
  }

  /** After the first time, it listens where it did before. */
  async serve(): Promise<void> {
    const listen = new URL(this.origin).host;
    this.#serve = this.mcpkeep.start(["--json", "serve", "--listen", listen, ...this.#arguments]);
    this.link = await this.#serve.printed("stdout", /http:[^"]+#login=[^"]+(?=")/);
    this.origin = new URL(this.link).origin;
  }

  async kill(): Promise<void> {
    await this.#serve?.kill("SIGKILL");
  }

  async logIn(link = this.link): Promise<void> {
    await this.page.goto(link);
    await this.page.getByRole("heading", { name: "Servers" }).waitFor();
  }

  /** The header of an admin key, acting for the page's tenant. */
  async admin(): Promise<Record<string, string>> {
    const Key = z.object({ key: z.string() });
    this.#adminKey ??= Key.parse(await this.mcpkeep.json("key", "create", "--admin")).key;
    return { Authorization: `Bearer ${this.#adminKey}`, "Mcpkeep-Tenant": "default" };
  }

  /** Asks the API about the default agent's servers, as an admin. */
  async api(method: string, path: string, body?: object): Promise<unknown> {
    const response = await fetch(`${this.origin}/v1/agents/default/servers${path}`, {
      method,
      headers: { ...(await this.admin()), "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const text = await response.text();
    assert.ok(response.ok, text);
    return JSON.parse(text);
  }

  row(name: string): Locator {
    return this.page.getByRole("listitem", { name, exact: true });
  }

  /** Waits until the row's badge shows `state`. */
  async reaches(name: string, state: keyof typeof BADGES): Promise<void> {
    await this.row(name).getByText(BADGES[state], { exact: true }).waitFor();
  }

  async openView(title: string): Promise<void> {
    await this.page.getByRole("link", { name: title, exact: true }).click();
  }

  /** Waits until `control` has the focus. */
  async focuses(control: Locator): Promise<void> {
    await control.and(this.page.locator(":focus")).waitFor();
  }

  async openAdd(): Promise<void> {
    await buttonIn(this.body, "Add server").click();
  }

  /** Fills in the open dialog, and sends it. */
  async submitAdd(name: string, url: string): Promise<void> {
    await this.dialog.getByLabel("URL").fill(url);
    await this.dialog.getByLabel("Name", { exact: true }).fill(name);
    await this.page.keyboard.press("Enter");
  }

  async add(name: string, url: string, state: keyof typeof BADGES): Promise<void> {
    await this.openAdd();
    await this.submitAdd(name, url);
    await this.reaches(name, state);
  }

  /** Picks from the row's menu. */
  async choose(name: string, item: string): Promise<void> {
    await buttonIn(this.row(name), `More for ${name}`).click();
    await this.page.getByRole("menuitem", { name: item }).click();
  }

  async openDetail(name: string): Promise<void> {
    await buttonIn(this.row(name), name).click();
  }

  /** Clicks, and gives the window that opens, once it shows the issuer's page. */
  async windowFrom(control: Locator): Promise<Page> {
    const [opened] = await Promise.all([this.page.context().waitForEvent("page"), control.click()]);
    await opened.locator("form [type=submit]").waitFor();
    return opened;
  }

  connect(name: string): Promise<Page> {
    return this.windowFrom(buttonIn(this.row(name), "Connect"));
  }

  /** Waits for `text` in what describes the open dialog's field, which must be marked as wrong. */
  async complains(label: string, text: RegExp): Promise<void> {
    const field = this.dialog.getByLabel(label, { exact: true });
    const wrong = field.and(this.page.locator("[aria-invalid=true]"));
    await wrong.locator("+ [role=alert]").filter({ hasText: text }).waitFor();
  }
}

/** Goes through the issuer's pages. It asks for a password only once in each browser. */
export async function answer(window: Page, decision: "allow" | "decline" = "allow"): Promise<void> {
  if (await window.locator("[name=login]").isVisible()) {
    await window.fill("[name=login]", "alice");
    await window.fill("[name=password]", "any");
    await window.getByRole("button", { name: "Sign-in" }).click();
  }
  const allow = window.getByRole("button", { name: "Continue" });
  await allow.waitFor();
  const choice = decision === "allow" ? allow : window.getByRole("link", { name: "Cancel" });
  await choice.click().catch((error) => {
    // The last page closes itself, perhaps before the click is confirmed.
    if (!window.isClosed()) throw error;
  });
}
