// A whole platform: sign-up, Connect, a webhook, and an agent's turn. docs/guides/platform.md runs it.

import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import createClient from "openapi-fetch";
import { Webhook } from "standardwebhooks";
import type { components, paths } from "./mcpkeep.d.ts";

type Event = components["schemas"]["Event"];
type Reply = { status?: number; headers?: Record<string, string>; body?: string };
type User = { id: string; lastNotice: number; news: string[] };

const { MCPKEEP_URL, MCPKEEP_KEY, SERVER_URL = "", PORT = "8000" } = process.env;
const mcpkeep = createClient<paths>({
  baseUrl: MCPKEEP_URL,
  headers: { Authorization: `Bearer ${MCPKEEP_KEY}` },
});
const path = { agent: "default" };
/** By session cookie. This stands for your own database and login. */
const users = new Map<string, User>();

const HOME = `<form method="post" action="/signup"><button>Sign up</button></form>
<form method="post" action="/turn"><input name="tool" aria-label="Tool" value="demo_echo">
<input name="arguments" aria-label="Arguments" value='{"text": "hello"}'><button>Run a turn</button></form>
<a href="${MCPKEEP_URL}/connect">Connect</a>`;

async function ok<T>(request: Promise<{ data?: T; error?: unknown }>): Promise<T> {
  const { data, error } = await request;
  if (data === undefined) throw new Error(JSON.stringify(error));
  return data;
}

async function signUp(): Promise<Reply> {
  const [id, session] = [randomUUID(), randomUUID()];
  await ok(mcpkeep.POST("/v1/tenants", { body: { name: id } }));
  const body = { policy: { allow_urls: [SERVER_URL] } };
  await ok(mcpkeep.PATCH("/v1/tenants/{tenant}", { params: { path: { tenant: id } }, body }));
  users.set(session, { id, lastNotice: 0, news: [] });
  const cookie = `session=${session}; HttpOnly; SameSite=Lax`;
  return { status: 303, headers: { location: "/", "set-cookie": cookie } };
}

/** mcpkeep sends a browser here to learn whose it is. */
async function logIn(user: User, query: URLSearchParams): Promise<Reply> {
  const [nonce, sign_in] = [query.get("nonce"), query.get("sign_in")];
  const params = { header: { "Mcpkeep-Tenant": user.id } };
  const body = { nonce, sign_in, console: !sign_in };
  const link = await ok(mcpkeep.POST("/v1/page-links", { params, body }));
  return { status: 303, headers: { location: link.url } };
}

/** The form stands for a model: it names the tool to call. */
async function turn(user: User, form: URLSearchParams): Promise<Reply> {
  const header = { "Mcpkeep-Tenant": user.id };
  await ok(
    mcpkeep.PUT("/v1/agents/{agent}/servers", {
      params: { path, header, query: { wait: 30 } },
      body: { servers: { demo: { url: SERVER_URL } } },
    }),
  );
  const query = { after: user.lastNotice };
  const { notices, next } = await ok(
    mcpkeep.GET("/v1/agents/{agent}/notices", { params: { path, header, query } }),
  );
  user.lastNotice = next;
  const { tools } = await ok(
    mcpkeep.GET("/v1/agents/{agent}/toolset", { params: { path, header } }),
  );
  const { data, error } = await mcpkeep.POST("/v1/agents/{agent}/tools/{tool}/call", {
    params: { path: { ...path, tool: form.get("tool") ?? "" }, header },
    body: { arguments: JSON.parse(form.get("arguments") || "{}") },
  });
  const lines = [
    ...user.news.splice(0).map((kind) => `webhook: ${kind}`),
    ...notices.map((notice) => `notice: ${notice.text}`),
    `tools: ${tools.map((tool) => tool.name).join(" ")}`,
    error ? `failed: ${error.error.message}` : `result: ${JSON.stringify(data.content)}`,
  ];
  return { body: lines.join("\n") };
}

function receive(request: IncomingMessage, body: string): Reply {
  const headers = request.headers as Record<string, string>;
  const { data } = verifier.verify(body, headers) as { data: Event };
  for (const user of users.values()) if (user.id === data.tenant) user.news.push(data.kind);
  console.log(`webhook: ${data.kind}`);
  return { status: 204 };
}

async function answer(request: IncomingMessage): Promise<Reply> {
  const [url, body] = [new URL(request.url ?? "/", "http://app"), await text(request)];
  const route = `${request.method} ${url.pathname}`;
  if (route === "GET /") return { headers: { "content-type": "text/html" }, body: HOME };
  if (route === "POST /signup") return signUp();
  if (route === "POST /webhook") return receive(request, body);
  const user = users.get(/\bsession=([\w-]+)/.exec(request.headers.cookie ?? "")?.[1] ?? "");
  if (!user) return { status: 401, body: "Sign up first." };
  if (route === "GET /mcp-login") return logIn(user, url.searchParams);
  if (route === "POST /turn") return turn(user, new URLSearchParams(body));
  return { status: 404 };
}

const origin = `http://127.0.0.1:${PORT}`;
// A real platform does this once, and keeps the secret.
const { secret } = await ok(mcpkeep.POST("/v1/webhooks", { body: { url: `${origin}/webhook` } }));
const verifier = new Webhook(secret);

createServer(async (request, response) => {
  const reply = await answer(request).catch((why): Reply => ({ status: 500, body: String(why) }));
  response.writeHead(reply.status ?? 200, { "content-type": "text/plain", ...reply.headers });
  response.end(reply.body);
}).listen(Number(PORT), "127.0.0.1", () => console.log(`Open ${origin}`));
