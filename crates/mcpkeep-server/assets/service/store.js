// The chosen agent's servers, and the tenant's agents and waiting calls, kept current. Statuses come
// from the stream alone, never from a request's reply, so an old one cannot overtake a new one.

import { SignIns } from "../servers/sign-ins.js";
import { agentPath, checkAll, listAgents, listApprovals, Server } from "./api.js";
import { followEvents } from "./event-stream.js";
import { oneAtATime } from "./poll.js";

/** @import { CallApproval, ServerEvent, Info, Status } from "./types.js" */

/** The stream tells neither of other agents, nor of a request for approval that has expired. */
const POLL_MS = 5000;
const CHECK_DELAY_MS = 300;
/** A change from one of these states to `idle` means that another process made the server usable. */
const UNUSABLE = [undefined, "disabled", "needs_auth", "failed"];

export class Store {
  agent = "";
  /** @type {CallApproval[]} */
  approvals = [];
  /** @type {Map<string, Status>} */
  statuses = new Map();
  /** @type {"loading" | "live" | "lost"} */
  feed = "loading";
  /** @type {Set<(event?: ServerEvent) => void>} */
  #listeners = new Set();
  /** @type {Set<string>} */
  #untried = new Set();
  #following = new AbortController();

  /**
   * @param {Info} info
   * @param {string[]} agents
   */
  constructor(info, agents) {
    this.info = info;
    this.agents = agents;
    this.signIns = new SignIns(this);
    this.refresh();
    // Also in a hidden tab, whose title counts the calls that wait.
    setInterval(this.refresh, POLL_MS);
  }

  /** Reads the agents and the waiting calls. If this fails, so does the stream, which is reported. */
  refresh = oneAtATime(async () => {
    const read = await Promise.all([listAgents(), listApprovals()]).catch(() => undefined);
    if (!read) return;
    [this.agents, this.approvals] = read;
    this.changed();
  });

  /** @param {string} name */
  server(name) {
    return new Server(this.agent, name);
  }

  /**
   * @param {(event?: ServerEvent) => void} listener
   * @returns {() => void} Stops listening.
   */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** @param {ServerEvent} [event] */
  changed(event) {
    for (const listener of this.#listeners) listener(event);
  }

  /**
   * Turns to this agent's servers.
   * @param {string} agent
   */
  follow(agent) {
    this.#following.abort();
    this.#following = new AbortController();
    [this.agent, this.statuses, this.feed] = [agent, new Map(), "loading"];
    this.signIns.restore();
    this.changed();
    const lost = () => {
      this.feed = "lost";
      this.changed();
    };
    const path = `${agentPath(agent)}/events`;
    followEvents(path, (name, data) => this.#take(name, data), lost, this.#following.signal);
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  #take(name, text) {
    const data = JSON.parse(text);
    if (name === "snapshot") this.#restart(data.servers);
    else if (name === "status") this.#update(data);
    else if (name === "removed") this.statuses.delete(data.name);
    else if (data.kind?.startsWith("approval_")) this.refresh();
    this.changed(name === "event" ? data : undefined);
  }

  /** @param {Status} status */
  #update(status) {
    const { name, state } = status;
    if (state === "idle" && UNUSABLE.includes(this.statuses.get(name)?.state)) {
      if (this.#untried.size === 0) setTimeout(() => this.#checkUntried(), CHECK_DELAY_MS);
      this.#untried.add(name);
    }
    this.statuses.set(name, status);
  }

  #checkUntried() {
    if ([...this.#untried].some((name) => this.statuses.get(name)?.state === "idle")) this.#check();
    this.#untried.clear();
  }

  /** The results arrive on the event stream, which also notices if mcpkeep is down. */
  #check() {
    checkAll(this.agent).catch(() => {});
  }

  /** @param {Status[]} statuses */
  #restart(statuses) {
    this.statuses = new Map(statuses.map((status) => [status.name, status]));
    // A tab that was hidden has missed what other processes did meanwhile.
    if (this.feed !== "live" || statuses.some(({ state }) => state === "idle")) this.#check();
    this.feed = "live";
  }
}
