// Logging in to the page. A login is a cookie, together with a token in this origin's storage.

import { PRODUCT } from "../product.js";

// Named after the service's root, since pages at other paths share the login.
const STORAGE_KEY = `mcpkeep-token:${new URL("../..", import.meta.url).pathname}`;
const TIMEOUT_MS = 30_000;
const ended = new EventTarget();

const ticketInAddress = () => new URLSearchParams(location.hash.slice(1)).get("login");

export const hasLinkInAddress = () => ticketInAddress() !== null;
export const hasToken = () => localStorage.getItem(STORAGE_KEY) !== null;

export function tokenHeader() {
  return { "Mcpkeep-Page-Token": localStorage.getItem(STORAGE_KEY) ?? "" };
}

/** Whether the link was valid. If mcpkeep does not answer, it stays in the address for a reload. */
export async function redeemLink() {
  const response = await send("page/login", { ticket: ticketInAddress() });
  const rest = new URLSearchParams(location.hash.slice(1));
  rest.delete("login");
  history.replaceState(null, "", location.pathname + (rest.size ? `#${rest}` : ""));
  if (!response.ok) return false;
  const { token, next } = await response.json();
  // A link for one sign-in gives no token.
  if (token) localStorage.setItem(STORAGE_KEY, token);
  // The link names a sign-in. The page is being left, so nothing more is to be drawn.
  if (next) await new Promise(() => location.replace(next));
  return true;
}

/** Whether the operator's platform logs browsers in, by way of `connect`. */
export async function hasLoginUrl() {
  const response = await send("page/login");
  return (await response.json()).has_login_url === true;
}

export async function logOut() {
  await send("page/logout", {});
  localStorage.removeItem(STORAGE_KEY);
  endLogin();
}

export function endLogin() {
  ended.dispatchEvent(new Event("ended"));
}

/**
 * Another tab's login ends this one too, since it may be another tenant's.
 * @param {() => void} listener
 */
export function onLoginEnded(listener) {
  ended.addEventListener("ended", listener, { once: true });
  addEventListener("storage", ({ key }) => {
    if (key === STORAGE_KEY || key === null) endLogin();
  });
}

/**
 * @param {string} path
 * @param {object} [body] Without one, the request is a GET.
 */
async function send(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { ...tokenHeader(), "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => undefined);
  if (!response || response.status >= 500) throw new Error(`${PRODUCT} is not answering.`);
  return response;
}
