import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { z } from "zod";
import { localServer, remoteServer } from "../../fixtures/sdk/server.ts";
import { freePort } from "../../harness/cluster.ts";
import { assertState, Mcpkeep, Status } from "../../harness/mcpkeep.ts";

function send(method: string, url: string, body: object, key = ""): Promise<Response> {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${key}` };
  return fetch(url, { method, headers, body: JSON.stringify(body) });
}

test("serve on a fresh machine makes its store, and prints a link that works once", async (t) => {
  const mcpkeep = new Mcpkeep(t);
  const serve = mcpkeep.start(["serve", "--listen", "127.0.0.1:0"]);
  const printed = new URL(await serve.printed("stdout", /(?<=^ +)http:\S+(?=\n)/m));
  assert.ok(serve.output.stdout.includes(`Listening on ${printed.host}`));
  assert.ok(readdirSync(mcpkeep.home).includes("mcpkeep.db"));

  const opened = new URL(z.object({ url: z.string() }).parse(await mcpkeep.json("open")).url);
  assert.equal(opened.origin, printed.origin);
  for (const link of [printed, opened]) {
    const body = { ticket: link.hash.replace("#login=", "") };
    assert.equal((await send("POST", `${link.origin}/page/login`, body)).status, 200);
    assert.equal((await send("POST", `${link.origin}/page/login`, body)).status, 403);
  }
});

test("the operator's options let a caller name a command and a redirect URI", async (t) => {
  const mcpkeep = new Mcpkeep(t);
  const { key } = z.object({ key: z.string() }).parse(await mcpkeep.json("key", "create"));
  const put = (origin: string, spec: object) =>
    send("PUT", `${origin}/v1/agents/default/servers/box`, spec, key);
  const { url } = (await remoteServer(t, { era: "stateless", transport: "http" })).endpoint;
  const redirect_uri = new URL("/back", url).href;
  const local = localServer(t, "handshake").endpoint;
  const remote = { url, oauth: { redirect_uri } };

  const strict = await mcpkeep.serve();
  assert.equal((await put(strict, local)).status, 403);
  assert.equal((await put(strict, remote)).status, 403);
  const lenient = await mcpkeep.serve("--allow-commands", "--allow-redirect-uri", redirect_uri);
  assertState(Status.parse(await (await put(lenient, local)).json()), "ready");
  assertState(Status.parse(await (await put(lenient, remote)).json()), "ready");
});

test("behind a public URL, tenants get page links only if they trust each other", async (t) => {
  const mcpkeep = new Mcpkeep(t);
  const admin = z.object({ key: z.string() }).parse(await mcpkeep.json("key", "create", "--admin"));
  const headers = { Authorization: `Bearer ${admin.key}`, "Mcpkeep-Tenant": "alice" };
  const askForLink = async (...options: string[]) => {
    const { host, origin } = new URL(`http://127.0.0.1:${await freePort()}`);
    const serve = mcpkeep.start(["serve", "--listen", host, "--public-url", origin, ...options]);
    await serve.printed("stdout", /Listening/);
    return (await fetch(`${origin}/v1/page-links`, { method: "POST", headers })).status;
  };
  assert.equal(await askForLink(), 403);
  assert.equal(await askForLink("--tenants-trust-each-other"), 200);
});
