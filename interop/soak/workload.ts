import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { type ProtectedServer, protectedServer } from "../fixtures/oauth/protected-server.ts";
import { type RemoteSdkServer, remoteServer } from "../fixtures/sdk/server.ts";
import { connectHost, ERAS, textOf } from "../harness/host.ts";
import { until } from "../harness/wait.ts";
import { Agent } from "./agent.ts";
import { descendants } from "./measures.ts";
import type { Service } from "./service.ts";

const TURNS = 200;
const TURN_PAUSE_MS = 50;
const LARGE_TEXT = "x".repeat(200_000);

interface Remotes {
  older: RemoteSdkServer;
  newer: RemoteSdkServer;
  sse: RemoteSdkServer;
  guarded: ProtectedServer;
}

/** The same work in every cycle, under names that were never used before. */
export class Workload {
  readonly #service: Service;
  readonly #remotes: Remotes;
  /** Lives through the whole run. */
  readonly #standing: Agent;

  static async start(t: TestContext, service: Service): Promise<Workload> {
    const workload = new Workload(service, {
      older: await remoteServer(t, { era: "handshake", transport: "http" }),
      newer: await remoteServer(t, { era: "stateless", transport: "http" }),
      sse: await remoteServer(t, { era: "handshake", transport: "sse" }),
      guarded: await protectedServer(t, { accessTokenSeconds: 20 }),
    });
    await workload.#standing.ask("PUT /servers?wait=60", { servers: workload.#specs });
    await workload.#standing.signIn("guarded");
    return workload;
  }

  private constructor(service: Service, remotes: Remotes) {
    this.#service = service;
    this.#remotes = remotes;
    this.#standing = new Agent(service, "default", "default");
  }

  get issuerCounts() {
    return this.#remotes.guarded.issuer.counts;
  }

  get #specs() {
    const { older, newer, sse, guarded } = this.#remotes;
    return {
      older: { url: older.endpoint.url },
      newer: { url: newer.endpoint.url },
      sse: { url: sse.endpoint.url },
      guarded: { url: guarded.endpoint.url },
      local: this.#service.localServer,
    };
  }

  async cycle(t: TestContext, number: number): Promise<void> {
    await this.callEveryServer();
    const thread = new Agent(this.#service, "default", `thread-${1000 + number}`);
    const visitor = new Agent(this.#service, `visitor-${1000 + number}`, "default");
    const churn = async () => {
      for (const agent of [thread, visitor]) await this.#churn(agent);
      await this.#visitAsHosts(t, thread);
      await thread.ask("DELETE ");
      await this.#service.ask(`DELETE /v1/tenants/${visitor.tenant}`);
    };
    await Promise.all([this.#turns(), churn()]);
    await this.#faults();
  }

  async callEveryServer(): Promise<void> {
    for (const server of Object.keys(this.#specs)) await this.#standing.recovers(server);
  }

  async #turns(): Promise<void> {
    const servers = Object.keys(this.#specs);
    for (let turn = 0; turn < TURNS; turn += 1) {
      const text = turn % 31 === 0 ? LARGE_TEXT : `turn ${turn}`;
      await this.#standing.echo(servers[turn % servers.length] ?? "", text);
      if (turn % 5 === 0) {
        await this.#standing.ask("PUT /servers/newer/tools/grow", { enabled: turn % 2 === 1 });
      }
      await sleep(TURN_PAUSE_MS);
    }
  }

  async #churn(agent: Agent): Promise<void> {
    const watching = new AbortController();
    assert.ok((await agent.send("GET /events", undefined, watching.signal)).ok);
    const { guarded, local, older, newer, sse } = this.#specs;
    const [removed, detached] = [`${agent.name}-a`, `${agent.name}-b`];
    await agent.ask("PUT /servers?wait=60", { servers: { local, older, [detached]: guarded } });
    await agent.ask(`PUT /servers/${removed}`, guarded);
    await agent.signIn(removed, "decline");
    for (const server of [removed, detached]) await agent.signIn(server);
    for (const server of [removed, detached, "local", "older"]) await agent.echo(server);
    await agent.ask(`DELETE /servers/${removed}`);

    const abandoned = `${agent.name}-c`;
    const broken = { ...local, args: ["--help"] };
    const servers = { local, newer, sse, broken, [abandoned]: guarded };
    await agent.ask("PUT /servers?wait=60", { servers });
    await agent.ask("POST /servers/local/reconnect", {});
    await agent.ask("POST /servers/sse/disable", {});
    await agent.ask("POST /servers/sse/enable", {});
    for (const server of ["local", "newer", "sse"]) await agent.recovers(server);
    await agent.ask("GET /toolset");
    await agent.ask("GET /notices");
    watching.abort();
  }

  /** The hosts stay connected while their agent is deleted, and then leave without a word. */
  async #visitAsHosts(t: TestContext, agent: Agent): Promise<void> {
    const made = await this.#service.ask("POST /v1/keys", { agent: agent.name }, agent.tenant);
    const { id, key } = z.object({ id: z.string(), key: z.string() }).parse(made);
    const url = `${this.#service.origin}/mcp/${agent.name}`;
    const endpoint = { url, headers: { Authorization: `Bearer ${key}` } };
    for (const era of ERAS) {
      const host = await connectHost(t, era, endpoint, { answer: { colour: "red" } });
      assert.ok((await host.toolNames()).includes("local_echo"));
      for (const server of ["newer", "sse"]) {
        assert.equal(textOf(await host.call(`${server}_ask`)), "red");
      }
    }
    await this.#service.ask(`DELETE /v1/keys/${id}`, undefined, agent.tenant);
  }

  async #faults(): Promise<void> {
    const { older, newer, sse, guarded } = this.#remotes;
    const agent = this.#standing;
    for (const [name, server] of Object.entries({ older, newer, sse })) {
      const waiting = server.journal.count("waiting");
      const caller = new AbortController();
      const call = (signal?: AbortSignal) =>
        agent.send(`POST /tools/${name}_wait/call`, { arguments: {} }, signal);
      const [cancelled, cut] = [assert.rejects(call(caller.signal)), call()];
      await until("both calls are running", () => server.journal.count("waiting") === waiting + 2);
      caller.abort();
      await cancelled;
      await server.listener.stop();
      assert.equal((await cut).status, 424);
      assert.ok(!(await agent.tryEcho(name)));
      await server.listener.resume();
      await agent.recovers(name);
    }
    older.forgetSessions();
    await agent.recovers("older");

    const children = descendants(this.#service);
    const servers = children.filter(({ command }) => command.endsWith("mcpkeep-testkit"));
    assert.ok(servers.length > 0);
    for (const { pid } of servers) process.kill(pid, "SIGKILL");
    await agent.recovers("local");

    guarded.issuer.outage = "503";
    guarded.issuer.revokeGrants();
    assert.ok(!(await agent.tryEcho("guarded")));
    guarded.issuer.outage = undefined;
    await agent.reaches("guarded", "needs_auth");
    await agent.signIn("guarded");
  }
}
