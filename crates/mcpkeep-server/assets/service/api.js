// Requests to the REST API. Paths are relative, so the page also works under a proxy's prefix.

import { endLogin, tokenHeader } from "./login.js";

/** @import { CallApproval, CatalogEntry, Problem, ServerEvent, Info, Pending, Status, Tool } from "./types.js" */
/** @typedef {{json?: string, headers?: Record<string, string>, signal?: AbortSignal}} RequestOptions */

/** Longer than the API waits for an attempt to connect. */
const TIMEOUT_MS = 60_000;

/** An error that the API returned. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {Problem} problem
   */
  constructor(status, problem) {
    super(problem.message);
    this.status = status;
    this.problem = problem;
  }
}

/**
 * Gives a successful response, and throws for any other.
 * @param {string} method
 * @param {string} path
 * @param {RequestOptions} options A `signal` takes the place of the deadline.
 */
export async function send(method, path, { json, headers, signal }) {
  const response = await fetch(path, {
    method,
    headers: { ...tokenHeader(), ...headers, ...(json && { "Content-Type": "application/json" }) },
    body: json,
    signal: signal ?? AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("mcpkeep is not answering. Check that it is running.");
  });
  if (response.ok) return response;
  if (response.status === 401) endLogin();
  // A proxy in front may answer in a shape of its own.
  const problem = (await response.json().catch(() => undefined))?.error;
  if (typeof problem?.message === "string") throw new ApiError(response.status, problem);
  throw new Error(`mcpkeep could not be reached (HTTP ${response.status}).`);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 */
async function ask(method, path, body, headers) {
  return (await send(method, path, { json: body && JSON.stringify(body), headers })).json();
}

/** @param {string} agent */
export const agentPath = (agent) => `v1/agents/${encodeURIComponent(agent)}`;

/** @returns {Promise<Info>} */
export const readInfo = () => ask("GET", "v1/info");

/** The first thousand. The address can name any other. */
export async function listAgents() {
  /** @type {{agents: {name: string}[]}} */
  const { agents } = await ask("GET", "v1/agents");
  return agents.map(({ name }) => name);
}

/** @param {string} agent */
export const checkAll = (agent) => ask("POST", `${agentPath(agent)}/check`);

/**
 * @param {string} query
 * @returns {Promise<CatalogEntry[]>}
 */
export async function searchCatalog(query) {
  return (await ask("GET", `v1/catalog?${new URLSearchParams({ query })}`)).servers;
}

/**
 * @param {string} agent
 * @returns {Promise<{id: string, key: string}>}
 */
export const createKey = (agent) => ask("POST", "v1/keys", { agent });

/** @returns {Promise<CallApproval[]>} */
export const listApprovals = async () => (await ask("GET", "v1/approvals")).approvals;

/**
 * @param {string} id
 * @param {boolean} allow
 */
export const decideApproval = (id, allow) =>
  ask("POST", `v1/approvals/${encodeURIComponent(id)}`, { allow });

/** The API's routes for one server. */
export class Server {
  #agentPath;
  #path;

  /**
   * @param {string} agent
   * @param {string} name
   */
  constructor(agent, name) {
    this.name = name;
    this.#agentPath = agentPath(agent);
    this.#path = `${this.#agentPath}/servers/${encodeURIComponent(name)}`;
  }

  /**
   * It never replaces a server that has the name already.
   * @param {object} spec
   * @returns {Promise<Status>}
   */
  add(spec) {
    return ask("PUT", this.#path, spec, { "If-None-Match": "*" });
  }

  remove() {
    return ask("DELETE", this.#path);
  }

  /**
   * @param {string} verb
   * @param {object} [body]
   * @returns {Promise<Status>}
   */
  post(verb, body) {
    return ask("POST", `${this.#path}/${verb}`, body);
  }

  /** @returns {Promise<{tools: Tool[], pending: Pending}>} */
  tools() {
    return ask("GET", `${this.#path}/tools`);
  }

  /** @returns {Promise<ServerEvent[]>} */
  async events() {
    return (await ask("GET", `${this.#path}/events`)).events;
  }

  /**
   * @param {string} tool
   * @param {boolean} enabled
   */
  switchTool(tool, enabled) {
    return ask("PUT", `${this.#path}/tools/${encodeURIComponent(tool)}`, { enabled });
  }

  /**
   * Takes and gives JSON as text, in which no number is rounded. The server's own time-out applies.
   * @param {string} exposedName
   * @param {string} json
   * @param {AbortSignal} signal
   */
  async call(exposedName, json, signal) {
    const path = `${this.#agentPath}/tools/${encodeURIComponent(exposedName)}/call`;
    return (await send("POST", path, { json: `{"arguments":${json}}`, signal })).text();
  }
}
