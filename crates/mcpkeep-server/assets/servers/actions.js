// What a person can do with a server in each state.

import { confirmThen } from "../ui/dialog.js";
import { toastFailure } from "../ui/toast.js";
import { needsCredentials, openCredentials } from "./credentials.js";

/** @import { Board } from "../service/board.js" */
/** @import { Status } from "../service/shapes.js" */
/** @import { Item } from "../ui/menu.js" */
/** @import { SignIns } from "./sign-ins.js" */

/**
 * @param {Board} board
 * @param {Status} status
 * @param {string} label
 * @param {string} verb
 * @returns {Item}
 */
function simple(board, { name }, label, verb) {
  return { label, run: () => board.server(name).post(verb).catch(toastFailure) };
}

/**
 * The one action that fits.
 * @param {Board} board
 * @param {SignIns} signIns
 * @param {Status} status
 * @returns {Item | undefined}
 */
export function mainAction(board, signIns, status) {
  if (status.state === "needs_auth" || needsCredentials(status.error)) {
    return { label: "Connect", run: () => signIns.connect(status) };
  }
  switch (status.state) {
    case "retrying":
    case "failed":
      return simple(board, status, "Retry", "reconnect");
    case "disabled":
      return status.managed ? undefined : simple(board, status, "Enable", "enable");
    default:
      return simple(board, status, "Re-check", "check");
  }
}

/**
 * @param {Board} board
 * @param {SignIns} signIns
 * @param {Status} status
 * @returns {Item[]}
 */
export function furtherActions(board, signIns, status) {
  const { name, state, managed, signed_in } = status;
  const isOn = state !== "disabled";
  const isRemote = isOn && status.url !== null;
  const remove = () =>
    confirmThen({
      title: `Remove ${name}?`,
      text: signed_in
        ? "Hosts lose its tools at once. You are signed out of it too, unless another agent uses the same sign-in."
        : "Hosts lose its tools at once. You can add it again later.",
      verb: "Remove",
      run: () => board.server(name).remove(),
    });
  const maySignIn = isRemote && state === "ready" && !signed_in;
  const items = [
    maySignIn && { label: "Sign in", run: () => signIns.connect(status) },
    isRemote && { label: "Use a token…", run: () => openCredentials(board, signIns, status) },
    signed_in && simple(board, status, "Sign out", "logout"),
    isOn && !managed && simple(board, status, "Disable", "disable"),
    !managed && { label: "Remove…", run: remove, danger: true },
  ];
  return items.filter((item) => item !== false);
}
