// Whether a name or a URL is already one of the agent's servers.

import { FieldError } from "../ui/form.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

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
 * Whether only part of the server's URL is known here, so that `serverAt` may be wrong about it.
 * @param {Status} status
 */
export function isPartlyHidden({ url }) {
  return url?.includes(HIDDEN) ?? false;
}

/** @param {Status} status */
export function mention({ name, state }) {
  return state === "disabled" ? `${name}, which is disabled` : name;
}

/**
 * Gives a check that throws once for each URL that another server has.
 * @param {Store} store
 * @param {string} submit The label of the form's button.
 */
export function duplicateWarning(store, submit) {
  let warnedOf = "";
  return (/** @type {string} */ url, /** @type {string} */ except = "") => {
    const twin = serverAt(store, url);
    if (!twin || twin.name === except || warnedOf === url) return;
    warnedOf = url;
    const is = isPartlyHidden(twin) || url.includes("?") ? "may be" : "is";
    const text = `This ${is} the URL of ${mention(twin)}. Press ${submit} again to use it twice.`;
    throw new FieldError("url", text);
  };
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
