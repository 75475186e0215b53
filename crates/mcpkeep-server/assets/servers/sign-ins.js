// Sign-ins that were begun on this page, and their popups. A popup is only a convenience: how a
// sign-in ended is learnt from the server's status.

import { ApiError } from "../service/api.js";
import { onOutcome, openPopup } from "../service/popup.js";
import { webUrl } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";
import { needsCredentials, openCredentials } from "./credentials.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

/**
 * @typedef {object} Attempt
 * @property {string} id Differs from that of any attempt in another tab.
 * @property {string} url
 * @property {number} expiresAt
 * @property {Window | null} [popup] Null if it was blocked. A reload loses it.
 * @property {boolean} isOptional The server works without it, so no status shows its link.
 * @property {boolean} wasListed A status has shown its link.
 */

export class SignIns {
  /** @type {Map<string, Attempt>} */
  #attempts = new Map();
  #store;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    store.listen(() => this.#dropEnded());
    onOutcome(({ id, outcome }) => {
      for (const [name, attempt] of this.#attempts) {
        if (attempt.id === id && outcome !== "pending") this.#attempts.delete(name);
      }
      store.changed();
    });
  }

  get #storageKey() {
    const { info, agent } = this.#store;
    return `mcpkeep-sign-ins:${JSON.stringify([location.pathname, info.tenant, agent])}`;
  }

  /** Takes up the attempts that this tab began for the store's agent, also before a reload. */
  restore() {
    this.#attempts = new Map(JSON.parse(sessionStorage.getItem(this.#storageKey) ?? "[]"));
  }

  #save() {
    const attempts = [...this.#attempts].map(([name, { popup, ...rest }]) => [name, rest]);
    sessionStorage.setItem(this.#storageKey, JSON.stringify(attempts));
  }

  /**
   * @param {string} name
   * @returns {{url: string, phase: "open" | "blocked" | "closed"} | undefined}
   */
  attemptOf(name) {
    const attempt = this.#attempts.get(name);
    if (!attempt || (attempt.isOptional && attempt.expiresAt < Date.now())) return undefined;
    const { url, popup } = attempt;
    return { url, phase: popup === null ? "blocked" : popup && !popup.closed ? "open" : "closed" };
  }

  /**
   * Call it within a click, or the browser blocks the popup.
   * @param {Status} status
   */
  async connect(status) {
    const { name, error } = status;
    // A popup that is likely to close again at once is worse than a link.
    const wantsPopup = !needsCredentials(error) && error?.code !== "token_rejected";
    try {
      await this.begin(name, wantsPopup, () => this.#store.server(name).post("login"));
    } catch (failure) {
      const problem = failure instanceof ApiError ? failure.problem : null;
      if (problem && needsCredentials(problem)) openCredentials(this.#store, status, problem);
      else toastFailure(failure);
    }
  }

  /**
   * Sends the person to the link that `ask` gives. Throws if they need one and there is none.
   * @param {string} name
   * @param {boolean} wantsPopup
   * @param {() => Promise<Status>} ask
   */
  async begin(name, wantsPopup, ask) {
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    let popup = wantsPopup ? openPopup(id) : null;
    const status = await ask().catch((error) => {
      popup?.close();
      throw error;
    });
    const url = webUrl(status.auth_url);
    if (!url) {
      popup?.close();
      if (status.error) throw new ApiError(409, status.error);
      return;
    }
    if (!wantsPopup) popup = openPopup(id);
    if (popup && !popup.closed) popup.location.replace(url);
    const expiresAt = Date.parse(status.auth_url_expires_at ?? "") || Number.MAX_SAFE_INTEGER;
    const isOptional = status.state === "ready";
    this.#attempts.set(name, { id, url, expiresAt, popup, isOptional, wasListed: false });
    this.#store.changed();
  }

  /**
   * The popup stays open, since a browser lets only its opener close it. Its link stops working.
   * @param {string} name
   */
  async cancel(name) {
    await this.#store.server(name).post("cancel");
    this.#attempts.delete(name);
    this.#store.changed();
  }

  #dropEnded() {
    if (this.#store.feed !== "live") return;
    for (const [name, attempt] of this.#attempts) {
      const status = this.#store.statuses.get(name);
      const isListed = status?.auth_url === attempt.url;
      const isOver =
        !status ||
        status.state === "disabled" ||
        (status.state === "ready" && status.signed_in) ||
        (status.state === "needs_auth" && attempt.wasListed && !isListed) ||
        (!attempt.isOptional &&
          ["ready", "retrying", "failed"].includes(status.state) &&
          attempt.wasListed);
      attempt.wasListed ||= isListed;
      if (isOver) this.#attempts.delete(name);
    }
    this.#save();
  }
}
