// What the page shows is named in the address's fragment, so that a reload and Back both work.

/** @typedef {{agent?: string, view?: string, server?: string}} Place */

const changes = new EventTarget();
const announce = () => changes.dispatchEvent(new Event("change"));
addEventListener("hashchange", announce);
/** Going back takes a moment, and would undo an entry that is added meanwhile. */
let wentBack = Promise.resolve();

/** @returns {Place} */
export const currentPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {() => void} listener */
export const onPlaceChange = (listener) => changes.addEventListener("change", listener);

/**
 * The current address with these changes.
 * @param {Place} place
 */
export function addressOf(place) {
  const named = Object.entries({ ...currentPlace(), ...place }).filter(([, value]) => value);
  return location.pathname + (named.length ? `#${new URLSearchParams(named)}` : "");
}

/** @param {Place} place */
export async function goTo(place) {
  await wentBack;
  history.pushState({ opensServer: Boolean(place.server) }, "", addressOf(place));
  announce();
}

/** Takes the server out of the address, and leaves no entry in the history for it. */
export function leaveServer() {
  const wasOpenedHere = history.state?.opensServer;
  history.replaceState(null, "", addressOf({ server: undefined }));
  if (!wasOpenedHere) return;
  wentBack = new Promise((done) => addEventListener("popstate", () => done(), { once: true }));
  history.back();
}
