import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { Listener, sendJson } from "../../fixtures/listener.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { localServer, remoteServer } from "../../fixtures/sdk/server.ts";
import { connectHost, textOf } from "../../harness/host.ts";
import { assertExit, assertState, EXIT, Mcpkeep } from "../../harness/mcpkeep.ts";
import { signIn } from "../../harness/sign-in.ts";
import { storedBytes } from "../../harness/store.ts";

const TRACE = { MCPKEEP_LOG: "trace" };
const HTTP = { era: "handshake", transport: "http" } as const;

function marker(kind: string): string {
  return `${kind}${randomBytes(12).toString("hex")}`;
}

/** A secret as text, in hex, and in base64 at each of the three alignments. */
function spellings(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const base64 = [0, 1, 2].map((skip) => bytes.subarray(skip).toString("base64").slice(0, -4));
  return [secret, bytes.toString("hex"), ...base64];
}

function assertAbsent(secrets: Iterable<string>, places: Record<string, string>): void {
  for (const [place, text] of Object.entries(places)) {
    assert.notEqual(text, "", `there is nothing to search in ${place}`);
    for (const spelling of [...secrets].flatMap(spellings)) {
      const at = text.indexOf(spelling);
      assert.equal(
        at,
        -1,
        `a secret is in ${place}: ${text.slice(Math.max(0, at - 200), at + 80)}`,
      );
    }
  }
}

function printedBy(mcpkeep: Mcpkeep): string {
  return mcpkeep.processes.map(({ output }) => output.stdout + output.stderr).join("\n");
}

/** Runs each command that describes a server, for people and as JSON, whatever its outcome. */
async function inspect(mcpkeep: Mcpkeep, name: string): Promise<void> {
  const commands = [["list"], ["status", name], ["tools", name], ["doctor", name]];
  for (const command of [...commands, ["call", name, "count"]]) {
    await mcpkeep.run(...command);
    await mcpkeep.run("--json", ...command);
  }
}

test("the secrets of a sign-in go only to their own server or issuer", async (t) => {
  const [header, clientSecret] = [marker("header"), marker("client")];
  const { endpoint, listener, issuer } = await protectedServer(t, {
    accessTokenSeconds: 5,
    clients: [
      {
        client_id: "configured",
        client_secret: clientSecret,
        application_type: "native",
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: ["http://127.0.0.1/oauth/callback"],
      },
    ],
  });
  const bystander = await remoteServer(t, HTTP);
  const mcpkeep = new Mcpkeep(t, { ...TRACE, CLIENT_SECRET: clientSecret });
  const client = ["--client-id", "configured", "--client-secret-env", "CLIENT_SECRET"];
  await mcpkeep.add("bystander", bystander.endpoint);
  await mcpkeep.add("box", endpoint, "--header", `X-Api-Key: ${header}`, ...client);
  const whilePending = storedBytes(mcpkeep.home);
  await signIn(mcpkeep, "box");

  issuer.accessTokenSeconds = 3600;
  await issuer.accessTokensExpired();
  const host = await connectHost(t, "handshake", mcpkeep.command("stdio"));
  assert.equal(textOf(await host.call("box_count")), "1");
  assert.equal(textOf(await host.call("bystander_count")), "1");
  await inspect(mcpkeep, "box");
  const whileSignedIn = storedBytes(mcpkeep.home);

  issuer.revokeGrants();
  const refused = await host.call("box_count");
  assert.equal(refused.isError, true);
  await inspect(mcpkeep, "box");
  assertExit(await mcpkeep.run("remove", "box"), EXIT.done);

  const forServer = [header, ...issuer.secrets.accessTokens];
  const forIssuer = [clientSecret, ...issuer.secrets.forIssuerOnly];
  assert.ok(listener.traffic.includes(header));
  assert.notEqual(issuer.counts.refreshes, 0);
  assert.match(host.seen.stderr, /TRACE|DEBUG/, "logging is on");
  assertAbsent([...forServer, ...forIssuer], {
    "what the CLI printed": printedBy(mcpkeep),
    "the log of stdio": host.seen.stderr,
    "an error result": JSON.stringify(refused),
    "the store during the sign-in": whilePending,
    "the store after the sign-in": whileSignedIn,
    "the store after the removal": storedBytes(mcpkeep.home),
    "another server's requests": bystander.listener.traffic,
  });
  assertAbsent(forIssuer, { "the server's requests": listener.traffic });
  assertAbsent([header], { "the issuer's requests": issuer.listener.traffic });
});

test("a pasted token and a child's environment are neither shown nor stored in clear", async (t) => {
  const [token, variable] = [marker("token"), marker("variable")];
  const remote = await remoteServer(t, HTTP, (inner) => (request, response) => {
    if (request.headers.authorization === `Bearer ${token}`) return inner(request, response);
    return response.writeHead(401, { "www-authenticate": "Bearer" }).end();
  });
  const mcpkeep = new Mcpkeep(t, TRACE);
  await mcpkeep.add("remote", remote.endpoint);
  const paste = mcpkeep.start(["login", "remote", "--token-stdin"], `${token}\n`);
  assertExit(await paste.exited(), EXIT.done);
  await mcpkeep.add("local", localServer(t, "handshake").endpoint, "--env", `TOKEN=${variable}`);

  for (const name of ["remote", "local"]) {
    assert.equal(textOf(await mcpkeep.call(name, "count")), "1");
    await inspect(mcpkeep, name);
  }
  assertAbsent([token, variable], {
    "what the CLI printed": printedBy(mcpkeep),
    "the store": storedBytes(mcpkeep.home),
  });
  assertAbsent([variable], { "another server's requests": remote.listener.traffic });
});

test("a redirect to another origin carries no header there", async (t) => {
  const header = marker("header");
  const elsewhere = await remoteServer(t, HTTP);
  const redirector = await Listener.start(t, (_request, response) =>
    response.writeHead(307, { location: elsewhere.endpoint.url }).end(),
  );
  const mcpkeep = new Mcpkeep(t, TRACE);
  const server = { url: `${redirector.origin}/mcp` };
  assertState(await mcpkeep.add("box", server, "--header", `X-Api-Key: ${header}`), "failed");
  await inspect(mcpkeep, "box");

  assert.ok(redirector.traffic.includes(header));
  assert.equal(elsewhere.listener.traffic, "");
  assertAbsent([header], { "what the CLI printed": printedBy(mcpkeep) });
});

test("a credential that a server quotes in its refusal is not passed on", async (t) => {
  const token = marker("token");
  const quoting = await Listener.start(t, (request, response) =>
    sendJson(response, 403, { error: `not allowed: ${request.headers.authorization}` }),
  );
  const mcpkeep = new Mcpkeep(t, TRACE);
  const server = { url: `${quoting.origin}/mcp` };
  await mcpkeep.add("box", server, "--header", `Authorization: Bearer ${token}`);
  await inspect(mcpkeep, "box");

  assert.ok(quoting.traffic.includes(token));
  assertAbsent([token], {
    "what the CLI printed": printedBy(mcpkeep),
    "the store": storedBytes(mcpkeep.home),
  });
});
