// Whether a name or a URL is already one of the agent's servers.

/** @import { Store } from "../service/store.js" */

/** Stands for a secret in the URL of a status. */
export const HIDDEN = "***";

/**
 * @param {Store} store
 * @param {string} typed As the API would normalise it.
 */
export function serverNamed(store, typed) {
  const words = typed.toLowerCase().split(/[ ._-]+/);
  return store.statuses.get(words.filter(Boolean).join("-"));
}

/**
 * @param {Store} store
 * @param {string} typed Its scheme and query are not compared.
 */
export function serverAt(store, typed) {
  const wanted = segments(typed);
  return [...store.statuses.values()].find(({ url }) => {
    const own = segments(url ?? "");
    const fits = own.every((segment, at) => segment === HIDDEN || segment === wanted[at]);
    return own.length > 0 && own.length === wanted.length && fits;
  });
}

/**
 * `base`, with a number if it is taken.
 * @param {Store} store
 * @param {string} base
 */
export function freeName(store, base) {
  let name = base;
  for (let number = 2; serverNamed(store, name); number += 1)
    name = `${base.slice(0, 28)}-${number}`;
  return name;
}

/** @param {string} typed With or without its scheme. */
export function parseTypedUrl(typed) {
  return URL.parse(`https://${typed.trim().replace(/^\w+:\/\//, "")}`);
}

/** @param {string} typed */
function segments(typed) {
  const url = parseTypedUrl(typed);
  return url ? [url.host, ...url.pathname.split("/").filter(Boolean)] : [];
}
