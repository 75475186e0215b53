// An official client whose every message is recorded.
import type { TestContext } from "node:test";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { z } from "zod";
import { defer } from "../../harness/cleanup.ts";
import { type Endpoint, type Era, REVISION } from "../../harness/host.ts";
import { PATIENCE_MS, until } from "../../harness/wait.ts";

const Members = z.looseObject({});
type Members = z.infer<typeof Members>;

export const Message = z.object({
  id: z.union([z.string(), z.number()]).optional(),
  method: z.string().optional(),
  params: Members.optional(),
  result: Members.optional(),
  error: Members.optional(),
});
export type Message = z.infer<typeof Message>;

const IDENTITY = { name: "differential", version: "1.0.0" };
const CAPABILITIES = {
  elicitation: { form: {} },
  sampling: {},
  experimental: { "io.example/new": { level: 2 } },
  extensions: { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } },
};
const ACCEPTED = { action: "accept" as const, content: { name: "Ada", interpretation: "current" } };
const SAMPLED = { role: "assistant", model: "none", content: { type: "text", text: "Four." } };

interface Transport {
  send(message: never, options?: never): Promise<void>;
  onmessage?: ((message: never, extra?: never) => void) | undefined;
}

export class Session {
  /** Each response has the method of its request. */
  readonly received: Message[] = [];
  readonly #methods = new Map<unknown, string>();
  #request?: (request: { method: string; params: Members }) => Promise<Members>;

  static async open(t: TestContext, era: Era, endpoint: Endpoint): Promise<Session> {
    const session = new Session();
    await (era === "handshake" ? session.#openV1(t, endpoint) : session.#openV2(t, endpoint));
    return session;
  }

  async request(method: string, params: Members = {}): Promise<Members> {
    if (!this.#request) throw new Error("not connected");
    return this.#request({ method, params });
  }

  call(name: string, args: Members = {}, more: Members = {}): Promise<Members> {
    const _meta = { progressToken: name, "io.modelcontextprotocol/new": 1 };
    return this.request("tools/call", { name, arguments: args, _meta, ...more });
  }

  async notified(method: string): Promise<void> {
    await until(`${method} arrives`, () => this.received.some((it) => it.method === method));
  }

  async #openV1(t: TestContext, endpoint: Endpoint): Promise<void> {
    const client = new ClientV1(IDENTITY, { capabilities: { ...CAPABILITIES, tasks: {} } });
    client.fallbackRequestHandler = async ({ method }) =>
      method === "elicitation/create" ? ACCEPTED : SAMPLED;
    defer(t, () => client.close());
    const transport =
      "url" in endpoint
        ? new StreamableHTTPClientTransport(new URL(endpoint.url))
        : new StdioV1({ ...endpoint, stderr: "ignore" });
    await client.connect(this.#recorded(transport));
    this.#request = (request) => client.request(request, Members, { timeout: PATIENCE_MS });
  }

  async #openV2(t: TestContext, endpoint: Endpoint): Promise<void> {
    const versionNegotiation = { mode: { pin: REVISION.stateless } };
    const client = new v2.Client(IDENTITY, { capabilities: CAPABILITIES, versionNegotiation });
    client.setRequestHandler("elicitation/create", async () => ACCEPTED);
    defer(t, () => client.close());
    const transport =
      "url" in endpoint
        ? new v2.StreamableHTTPClientTransport(new URL(endpoint.url))
        : new StdioV2({ ...endpoint, stderr: "ignore" });
    await client.connect(this.#recorded(transport));
    this.#request = (request) => client.request(request, Members, { timeout: PATIENCE_MS });
    // On stdio, the SDK made its own request to a process that it started just for that.
    await this.request("server/discover");
  }

  #recorded<T extends Transport>(transport: T): T {
    const send = transport.send.bind(transport);
    transport.send = (message, options) => {
      const { id, method } = Message.parse(message);
      if (method) this.#methods.set(id, method);
      return send(message, options);
    };
    // An SDK may chain one handler to another.
    const seen = new WeakSet<object>();
    let handler: Transport["onmessage"];
    return Object.defineProperty(transport, "onmessage", {
      get: () => handler,
      set: (given: Transport["onmessage"]) => {
        handler = (message, extra) => {
          const parsed = Message.parse(message);
          const method = this.#methods.get(parsed.id);
          if (!seen.has(message)) this.received.push({ method, ...parsed });
          seen.add(message);
          given?.(message, extra);
        };
      },
    });
  }
}
