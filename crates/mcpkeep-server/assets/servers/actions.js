// What a person can do with a server in each state.

import { confirmThen } from "../ui/dialog.js";
import { toastFailure } from "../ui/toast.js";
import { mayGiveClient, needsCredentials, openCredentials } from "./credentials.js";
import { openEdit } from "./edit.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */
/** @import { Item } from "../ui/menu.js" */

/**
 * @param {Store} store
 * @param {Status} status
 * @param {string} label
 * @param {string} verb
 * @returns {Item}
 */
function simple(store, { name }, label, verb) {
  return { label, run: () => store.server(name).post(verb).catch(toastFailure) };
}

/**
 * The main button for the server's state.
 * @param {Store} store
 * @param {Status} status
 * @returns {Item | undefined}
 */
export function mainAction(store, status) {
  if (status.state === "needs_auth" || needsCredentials(status.error)) {
    return { label: "Connect", run: () => store.signIns.connect(status) };
  }
  switch (status.state) {
    case "retrying":
    case "failed":
      return simple(store, status, "Retry", "reconnect");
    case "disabled":
      return status.managed ? undefined : simple(store, status, "Enable", "enable");
    default:
      return simple(store, status, "Re-check", "check");
  }
}

/**
 * @param {Store} store
 * @param {Status} status
 * @returns {Item[]}
 */
export function furtherActions(store, status) {
  const { name, state, managed, signed_in } = status;
  const isOn = state !== "disabled";
  const isRemote = isOn && status.url !== null;
  const remove = () =>
    confirmThen({
      title: `Remove ${name}?`,
      text: removalText(status),
      verb: "Remove",
      run: () => store.server(name).remove(),
    });
  const maySignIn = isRemote && state === "ready" && !signed_in;
  const hasToken = signed_in || Boolean(status.error?.code.endsWith("token_rejected"));
  const otherWay = mayGiveClient(status) ? "Use a token or client ID…" : "Use a token…";
  const items = [
    !managed && {
      label: "Edit…",
      run: () => openEdit(store, status).catch(toastFailure),
    },
    state === "ready" && simple(store, status, "Reconnect", "reconnect"),
    maySignIn && { label: "Sign in", run: () => store.signIns.connect(status) },
    isRemote && { label: otherWay, run: () => openCredentials(store, status) },
    hasToken && simple(store, status, "Sign out", "logout"),
    isOn && !managed && simple(store, status, "Disable", "disable"),
    !managed && { label: "Remove…", run: remove, danger: true },
  ];
  return items.filter((item) => item !== false);
}

/** @param {Status} status */
function removalText({ signed_in, source }) {
  const sentences = [
    "Hosts lose its tools at once.",
    signed_in && "You are signed out of it too, unless another agent uses the same sign-in.",
    source === "applied"
      ? "A host or a file attached it, and may do so again. To keep it off, disable it instead."
      : "You can add it again later.",
  ];
  return sentences.filter(Boolean).join(" ");
}
