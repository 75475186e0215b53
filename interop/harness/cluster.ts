import assert from "node:assert/strict";
import { randomBytes, randomInt } from "node:crypto";
import { createServer } from "node:net";
import type { TestContext } from "node:test";
import { z } from "zod";
import { authorize } from "../fixtures/oauth/browser.ts";
import { REVISION, type Remote, ToolResult, textOf } from "./host.ts";
import { linkOf, Mcpkeep, Status } from "./mcpkeep.ts";
import { startNginx } from "./nginx.ts";
import { type Postgres, startPostgres } from "./postgres.ts";
import type { Process } from "./process.ts";
import { PATIENCE_MS, until } from "./wait.ts";

export const AGENT = "/v1/agents/default";
export const NewKey = z.object({ id: z.string(), key: z.string() });

/** Below the ports that the system hands out, so none takes it while its server is down. */
export async function freePort(): Promise<number> {
  return until("a port is free", () => {
    const [server, port] = [createServer(), randomInt(10_000, 20_000)];
    return new Promise<number | undefined>((resolve) => {
      server.on("error", () => resolve(undefined));
      server.listen(port, "127.0.0.1", () => server.close(() => resolve(port)));
    });
  });
}

export interface Reply {
  /** 0 if the connection broke. */
  status: number;
  text: string;
  headers: Headers;
}

export function jsonOf(reply: Reply): unknown {
  assert.equal(reply.status, 200, reply.text);
  return JSON.parse(reply.text);
}

async function send(url: string, init: RequestInit): Promise<Reply> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    const response = await fetch(url, { ...init, redirect: "manual", signal });
    return { status: response.status, text: await response.text(), headers: response.headers };
  } catch (error) {
    if (signal.aborted) throw error;
    return { status: 0, text: String(error), headers: new Headers() };
  }
}

/** One key's view of the REST API and the MCP endpoint at one address. */
export class Client {
  readonly origin: string;
  readonly headers: Record<string, string>;

  constructor(origin: string, headers: Record<string, string>) {
    this.origin = origin;
    this.headers = headers;
  }

  at({ origin }: { origin: string }): Client {
    return new Client(origin, this.headers);
  }

  with(headers: Record<string, string>): Client {
    return new Client(this.origin, { ...this.headers, ...headers });
  }

  /** Returns when the response begins, and leaves its body to the caller. */
  async open(method: string, path: string, body?: object): Promise<Response> {
    const headers = { ...this.headers, "content-type": "application/json" };
    const init = { method, headers, body: body && JSON.stringify(body) };
    const response = await fetch(this.origin + path, init);
    assert.equal(response.status, 200);
    return response;
  }

  request(method: string, path: string, body?: object): Promise<Reply> {
    const headers = { ...this.headers, "content-type": "application/json" };
    return send(this.origin + path, { method, headers, body: body && JSON.stringify(body) });
  }

  async status(name: string): Promise<Status> {
    return Status.parse(jsonOf(await this.request("GET", `${AGENT}/servers/${name}`)));
  }

  /** The names of the agent's servers, from every page. */
  async servers(agent: string = AGENT): Promise<string[]> {
    const Page = z.object({ servers: z.array(Status), next: z.string().nullish() });
    const names: string[] = [];
    for (let query = ""; ; ) {
      const page = Page.parse(jsonOf(await this.request("GET", `${agent}/servers${query}`)));
      names.push(...page.servers.map((status) => status.name));
      if (!page.next) return names;
      query = `?after=${page.next}`;
    }
  }

  echo(message: string): Promise<Reply> {
    return this.request("POST", `${AGENT}/tools/box_echo/call`, { arguments: { message } });
  }

  async inNewSession(): Promise<Client> {
    const host = this.with({ accept: "application/json, text/event-stream" });
    const params = { protocolVersion: REVISION.handshake, capabilities: {} };
    const message = { jsonrpc: "2.0", id: 0, method: "initialize", params };
    const id = (await host.request("POST", "/mcp", message)).headers.get("mcp-session-id");
    assert.ok(id);
    return host.with({ "mcp-session-id": id });
  }

  /** As `echo`, for a client that has an MCP session. */
  async echoByMcp(message: string): Promise<Reply> {
    const params = { name: "box_echo", arguments: { message } };
    const call = { jsonrpc: "2.0", id: message, method: "tools/call", params };
    const reply = await this.with({ accept: "application/json" }).request("POST", "/mcp", call);
    const result = reply.status === 200 && JSON.parse(reply.text).result;
    return { ...reply, text: JSON.stringify(result || { content: [] }) };
  }

  async assertEchoes(message: string): Promise<Reply> {
    const reply = await this.echo(message);
    assert.equal(textOf(ToolResult.parse(jsonOf(reply))), message);
    return reply;
  }
}

export function isEcho(reply: Reply, message: string): boolean {
  return reply.status === 200 && ToolResult.parse(jsonOf(reply)).content[0]?.text === message;
}

export interface Replica {
  origin: string;
  start(): Promise<unknown>;
  kill(): Promise<unknown>;
}

/** Three `serve` processes on one PostgreSQL, behind nginx. */
export interface Cluster {
  origin: string;
  postgres: Postgres;
  replicas: [Replica, Replica, Replica];
  /** The command line, on the same store. */
  mcpkeep: Mcpkeep;
  /** The admin key, acting for a tenant through nginx. */
  tenant(name: string): Client;
}

interface Options {
  loginUrl?: string;
  /** Stands in for nginx. */
  startProxy?: typeof startNginx;
}

export async function startCluster(
  t: TestContext,
  { loginUrl = "", startProxy = startNginx }: Options = {},
): Promise<Cluster> {
  const postgres = await startPostgres(t);
  const ports = new Set<number>();
  while (ports.size < 4) ports.add(await freePort());
  const [front, ...upstreams] = [...ports] as [number, number, number, number];
  const origin = `http://127.0.0.1:${front}`;
  const mcpkeep = new Mcpkeep(t, {
    MCPKEEP_DATABASE_URL: postgres.url,
    MCPKEEP_MASTER_KEY: randomBytes(32).toString("hex"),
    MCPKEEP_ALLOW_PRIVATE: "127.0.0.1/32",
    MCPKEEP_TENANTS_TRUST_EACH_OTHER: "true",
    MCPKEEP_LOGIN_URL: loginUrl,
  });
  const replica = (port: number): Replica => {
    let serve: Process | undefined;
    return {
      origin: `http://127.0.0.1:${port}`,
      start: () => {
        serve = mcpkeep.start(["--json", "serve", "--listen", `${port}`, "--public-url", origin]);
        return serve.printed("stdout", /^.+\n/);
      },
      kill: async () => serve?.kill("SIGKILL"),
    };
  };
  const replicas = upstreams.map(replica) as Cluster["replicas"];
  // Together, so that they race to make the schema and the keyring.
  await Promise.all([...replicas.map((each) => each.start()), startProxy(t, front, upstreams)]);
  const { key } = NewKey.parse(await mcpkeep.json("key", "create", "--admin"));
  const tenant = (name: string) =>
    new Client(origin, { authorization: `Bearer ${key}`, "mcpkeep-tenant": name });
  return { origin, postgres, replicas, mcpkeep, tenant };
}

/**
 * Adds the server as `box`, and takes a logged-in browser as far as the provider's redirect, all at
 * the client's address. The function that it gives loads that redirect at the public one.
 */
export async function beginSignIn(client: Client, server: Remote): Promise<() => Promise<Reply>> {
  const cookies: string[] = [];
  const browse = async (url: string, init: RequestInit = {}): Promise<Reply> => {
    const headers = { cookie: cookies.join("; "), "content-type": "application/json" };
    const reply = await send(url, { ...init, headers });
    cookies.push(...reply.headers.getSetCookie().map((line) => line.replace(/;.*/, "")));
    return reply;
  };
  const added = await client.request("PUT", `${AGENT}/servers/box`, { url: server.url });
  const link = new URL(linkOf(Status.parse(jsonOf(added))));
  const page = jsonOf(await client.request("POST", "/v1/page-links", {}));
  const ticket = z.object({ url: z.string() }).parse(page).url.split("#login=")[1];
  const body = JSON.stringify({ ticket });
  jsonOf(await browse(`${client.origin}/page/login`, { method: "POST", body }));

  assert.match(link.pathname, /^\/connect\//);
  const onward = await browse(client.origin + link.pathname + link.search);
  const provider = onward.headers.get("location");
  assert.ok(provider, `${link} answered ${onward.status}: ${onward.text}`);
  const callback = await authorize(provider);
  return () => browse(callback.href);
}

/** Signs in to the server as `box`, and waits until every replica has called it. */
export async function signInEverywhere(
  cluster: Cluster,
  client: Client,
  server: Remote,
): Promise<void> {
  const finish = await beginSignIn(client, server);
  assert.equal((await finish()).status, 200);
  await untilServedEverywhere(cluster, client);
}

export async function untilServedEverywhere(cluster: Cluster, client: Client): Promise<void> {
  for (const replica of cluster.replicas) {
    let last: Reply | undefined;
    const works = async () => {
      last = await client.at(replica).echo("probe");
      return isEcho(last, "probe");
    };
    await until(`${replica.origin} serves a call`, works).catch((cause: unknown) => {
      throw new Error(`the last reply was ${last?.status}: ${last?.text}`, { cause });
    });
  }
}
