// One agent's servers, kept current. Statuses come from the stream alone, never from a request's
// reply, so an old one cannot overtake a new one.

import { agentPath, checkAll, Server } from "./api.js";
import { followFeed } from "./feed.js";

/** @import { Happening, Info, Status } from "./shapes.js" */

export class Board {
  /** @type {Map<string, Status>} */
  statuses = new Map();
  /** @type {"loading" | "live" | "lost"} */
  feed = "loading";
  /** @type {Set<(happening?: Happening) => void>} */
  #listeners = new Set();

  /**
   * @param {string} agent
   * @param {Info} info
   */
  constructor(agent, info) {
    this.agent = agent;
    this.info = info;
  }

  /** @param {string} name */
  server(name) {
    return new Server(this.agent, name);
  }

  /**
   * @param {(happening?: Happening) => void} listener
   * @returns {() => void} Stops listening.
   */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** @param {Happening} [happening] */
  changed(happening) {
    for (const listener of this.#listeners) listener(happening);
  }

  follow() {
    const lost = () => {
      this.feed = "lost";
      this.changed();
    };
    followFeed(`${agentPath(this.agent)}/events`, (name, data) => this.#take(name, data), lost);
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  #take(name, text) {
    const data = JSON.parse(text);
    if (name === "snapshot") this.#restart(data.servers);
    else if (name === "status") this.statuses.set(data.name, data);
    else if (name === "removed") this.statuses.delete(data.name);
    this.changed(name === "event" ? data : undefined);
  }

  /** @param {Status[]} statuses */
  #restart(statuses) {
    this.statuses = new Map(statuses.map((status) => [status.name, status]));
    // What the checks find arrives on the stream, and so does the loss of mcpkeep itself.
    if (this.feed !== "live") checkAll(this.agent).catch(() => {});
    this.feed = "live";
  }
}
