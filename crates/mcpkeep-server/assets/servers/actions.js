// What a person can do with a server in each state.

import { confirmThen } from "../ui/dialog.js";
import { toastFailure } from "../ui/toast.js";
import { mayGiveClient, needsCredentials, openCredentials } from "./credentials.js";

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
      text: removalText(status),
      verb: "Remove",
      run: () => board.server(name).remove(),
    });
  const maySignIn = isRemote && state === "ready" && !signed_in;
  const hasToken = signed_in || Boolean(status.error?.code.endsWith("token_rejected"));
  const otherWay = mayGiveClient(status) ? "Use a token or client ID…" : "Use a token…";
  const items = [
    maySignIn && { label: "Sign in", run: () => signIns.connect(status) },
    isRemote && { label: otherWay, run: () => openCredentials(board, signIns, status) },
    hasToken && simple(board, status, "Sign out", "logout"),
    isOn && !managed && simple(board, status, "Disable", "disable"),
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
