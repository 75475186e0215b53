import assert from "node:assert/strict";
import { openLink } from "../fixtures/oauth/browser.ts";
import { ToolResult, textOf } from "../harness/host.ts";
import { linkOf, Status } from "../harness/mcpkeep.ts";
import { until } from "../harness/wait.ts";
import type { Service } from "./service.ts";

/** One agent, through the REST API. A route's path starts below the agent's own. */
export class Agent {
  readonly tenant: string;
  readonly name: string;
  readonly #service: Service;

  constructor(service: Service, tenant: string, name: string) {
    this.#service = service;
    this.tenant = tenant;
    this.name = name;
  }

  send(route: string, body?: object, signal?: AbortSignal): Promise<Response> {
    return this.#service.send(this.#whole(route), body, this.tenant, signal);
  }

  ask(route: string, body?: object): Promise<unknown> {
    return this.#service.ask(this.#whole(route), body, this.tenant);
  }

  async reaches(server: string, state: Status["state"]): Promise<void> {
    const status = async () => Status.parse(await this.ask(`GET /servers/${server}`));
    await until(`${server} is ${state}`, async () => (await status()).state === state);
  }

  async signIn(server: string, decision: "allow" | "decline" = "allow"): Promise<void> {
    const status = Status.parse(await this.ask(`POST /servers/${server}/login`, {}));
    await openLink(linkOf(status), decision);
    if (decision === "allow") await this.reaches(server, "ready");
  }

  /** Whether the server gave the text back. A failure has to be the server's, and not ours. */
  async tryEcho(server: string, text = "hello"): Promise<boolean> {
    const body = { arguments: { message: text, text } };
    const response = await this.send(`POST /tools/${server}_echo/call`, body);
    const reply: unknown = await response.json();
    assert.ok([200, 409, 424].includes(response.status), JSON.stringify(reply));
    if (response.ok) assert.equal(textOf(ToolResult.parse(reply)), text);
    return response.ok;
  }

  async echo(server: string, text?: string): Promise<void> {
    assert.ok(await this.tryEcho(server, text), `${server} of ${this.name} failed`);
  }

  async recovers(server: string): Promise<void> {
    await until(`${server} answers again`, () => this.tryEcho(server));
  }

  #whole(route: string): string {
    return route.replace(" ", ` /v1/agents/${this.name}`);
  }
}
