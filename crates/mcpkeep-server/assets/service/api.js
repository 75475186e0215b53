// Requests to the REST API. Paths are relative, so the page also works under a proxy's prefix.

import { items, members } from "../json.js";
import { PRODUCT } from "../product.js";
import { endLogin, tokenHeader } from "./login.js";

/** @import { Call, CallApproval, CatalogEntry, History, Info, Key, LogLine, Pending, Problem, Settings, Status, Tool } from "./types.js" */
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
    throw new Error(`${PRODUCT} is not answering. Check that it is running.`);
  });
  if (response.ok) return response;
  if (response.status === 401) endLogin();
  // A proxy in front may answer in a shape of its own.
  const problem = (await response.json().catch(() => undefined))?.error;
  if (typeof problem?.message === "string") throw new ApiError(response.status, problem);
  throw new Error(`${PRODUCT} could not be reached (HTTP ${response.status}).`);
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

/**
 * For a reply that holds a server's or a model's JSON, which has to be shown exactly.
 * @param {string} path
 */
async function askForMembers(path) {
  return members(await (await send("GET", path, {})).text());
}

/**
 * An object, in which the members with these names stay JSON text.
 * @param {Map<string, string>} object
 * @param {...string} names
 * @returns {*}
 */
function parseExcept(object, ...names) {
  const parsed = [...object].map(([name, json]) => [
    name,
    names.includes(name) ? json : JSON.parse(json),
  ]);
  return Object.fromEntries(parsed);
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
 * @param {string} name
 * @returns {Promise<{id: string, key: string}>}
 */
export const createKey = (agent, name) => ask("POST", "v1/keys", { agent, name });

/** @returns {Promise<Key[]>} */
export async function listKeys() {
  let page = await ask("GET", "v1/keys");
  const keys = [...page.keys];
  while (page.next) {
    page = await ask("GET", `v1/keys?${new URLSearchParams({ after: page.next })}`);
    keys.push(...page.keys);
  }
  return keys;
}

/** @param {string} id */
export const revokeKey = (id) => send("DELETE", `v1/keys/${encodeURIComponent(id)}`, {});

/**
 * @param {Record<string, string>} filter Empty values are left out.
 * @returns {Promise<{calls: Call[], next: string | null, dropped: number}>}
 */
export function listCalls(filter) {
  const given = Object.entries(filter).filter(([, value]) => value);
  return ask("GET", `v1/calls?${new URLSearchParams(given)}`);
}

/**
 * @param {string} id
 * @returns {Promise<Call>}
 */
export async function readCall(id) {
  return parseExcept(
    await askForMembers(`v1/calls/${encodeURIComponent(id)}`),
    "arguments",
    "result",
  );
}

/** @returns {Promise<CallApproval[]>} */
export async function listApprovals() {
  const approvals = (await askForMembers("v1/approvals")).get("approvals") ?? "[]";
  return items(approvals).map((approval) => parseExcept(members(approval), "arguments"));
}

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

  /**
   * @param {object} changes
   * @returns {Promise<Status>}
   */
  patch(changes) {
    return ask("PATCH", this.#path, changes);
  }

  /** @returns {Promise<Settings>} */
  settings() {
    return ask("GET", `${this.#path}/settings`);
  }

  clearClient() {
    return ask("DELETE", `${this.#path}/client`);
  }

  /** @returns {Promise<{tools: Tool[], pending: Pending}>} */
  async tools() {
    const reply = parseExcept(await askForMembers(`${this.#path}/tools`), "pending");
    const { changes, fingerprint } = parseExcept(members(reply.pending), "changes");
    const exact = items(changes).map((change) => parseExcept(members(change), "before", "after"));
    return { tools: reply.tools, pending: { changes: exact, fingerprint } };
  }

  /** @returns {Promise<History>} */
  history() {
    return ask("GET", `${this.#path}/history`);
  }

  /**
   * @param {number} after
   * @returns {Promise<{lines: LogLine[], next: number}>}
   */
  logs(after) {
    return ask("GET", `${this.#path}/logs?after=${after}`);
  }

  /**
   * @param {string} tool
   * @param {boolean} enabled
   */
  switchTool(tool, enabled) {
    return ask("PUT", `${this.#path}/tools/${encodeURIComponent(tool)}`, { enabled });
  }

  /** @param {string} exposedName */
  callPath(exposedName) {
    return `${this.#agentPath}/tools/${encodeURIComponent(exposedName)}/stream`;
  }
}
