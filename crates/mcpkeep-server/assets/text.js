// The texts that the page shows for states, errors and times.

import { PRODUCT } from "./product.js";
import { ApiError } from "./service/api.js";

/** @import { Problem, Status } from "./service/types.js" */

/** @type {Record<string, {label: string, tone: string}>} */
const STATES = {
  idle: { label: "Idle", tone: "quiet" },
  connecting: { label: "Connecting", tone: "busy" },
  ready: { label: "Connected", tone: "good" },
  needs_auth: { label: "Needs sign-in", tone: "warn" },
  retrying: { label: "Retrying", tone: "shaky" },
  failed: { label: "Failed", tone: "bad" },
  disabled: { label: "Disabled", tone: "quiet" },
};

/** @type {Record<string, string>} */
const PROBLEM_TEXTS = {
  sign_in_required: "Sign in to use this server.",
  signed_out: "You signed out. Connect to use it again.",
  sign_in_declined: "The sign-in was declined. Connect to try again.",
  sign_in_cancelled: "The sign-in was cancelled. Connect to try again.",
  sign_in_expired: "The sign-in timed out. Connect to try again.",
  sign_in_failed: "The provider could not finish the sign-in.",
  sign_in_unsupported: "This server has no sign-in.",
  grant_revoked: "The provider ended your sign-in. Connect to sign in again.",
  token_expired: "Your sign-in has expired. Connect to sign in again.",
  token_rejected: "The server rejected the token.",
  insufficient_scope: "The server needs more permissions. Connect to grant them.",
  client_required: "This provider does not register clients, so it needs a client ID or a token.",
  registration_refused: `The provider refused to register ${PRODUCT} as a client.`,
  oauth_unavailable: "This server needs a token, such as an API key. It offers no sign-in.",
  unsafe_metadata: "This server's sign-in failed a security check.",
  unreachable: "The server cannot be reached.",
  tls_failed: "A secure connection could not be made.",
  timeout: "The server did not answer in time.",
  server_error: "The server answered with an error.",
  rate_limited: `The server asked ${PRODUCT} to slow down.`,
  connection_lost: "The connection broke.",
  process_exited: "The server's program stopped.",
  protocol_error: "The server sent something that MCP does not allow.",
  issuer_unavailable: "The sign-in provider is not answering.",
  not_ready: "The server is still starting.",
  overloaded: "Too many requests are under way.",
  store_unavailable: `${PRODUCT} cannot reach its storage for now.`,
  forbidden: "Access was refused.",
  credential_rejected: "The configured credentials were rejected. Correct them with Edit.",
  new_token_rejected: "The server rejected the token that its own provider had just issued.",
  issuer_changed: "The server has moved to another sign-in provider.",
  address_blocked: `${PRODUCT} is not allowed to connect to this address.`,
  redirect_refused: `The server redirected somewhere that ${PRODUCT} will not follow.`,
  not_mcp: "This URL answers, but not as an MCP server. Check the address.",
  unsupported_protocol: `The server speaks a version of MCP that ${PRODUCT} does not.`,
  message_too_large: "A message was too large.",
  command_not_found: "The server's program was not found.",
  spawn_failed: "The server's program could not be started.",
  variable_unset: "An environment variable that this server needs is not set.",
  not_trusted: "This server runs a program, which the operator has not allowed.",
  rpc_error: "The server refused the request.",
  input_required: "The tool asked a question, which this page cannot answer.",
  approval_needed: "This call needs approval.",
  approval_denied: "This call was denied.",
  outcome_unknown: "No answer came. The call may or may not have run.",
  unreadable_record: "What is stored for this server is damaged. Remove it and add it again.",
};

/** For these codes, the error's own message adds nothing to the text above. */
const WITHOUT_DETAILS = new Set([
  "sign_in_required",
  "signed_out",
  "sign_in_declined",
  "sign_in_cancelled",
  "sign_in_expired",
  "token_expired",
  "token_rejected",
  "client_required",
  "approval_needed",
  "approval_denied",
  "outcome_unknown",
]);

const TOKEN_CODES = ["oauth_unavailable", "token_rejected"];

/** @param {string} state */
export function stateText(state) {
  return STATES[state] ?? { label: state, tone: "quiet" };
}

/**
 * As `stateText`, but it tells a server that takes a token from one that has a sign-in.
 * @param {Status} status
 */
export function statusText({ state, error }) {
  const needsToken = state === "needs_auth" && TOKEN_CODES.includes(error?.code ?? "");
  return { ...stateText(state), ...(needsToken && { label: "Needs a token" }) };
}

/** @param {string} message */
export function sentence(message) {
  const text = message.trim().replace(/`([^`]+)`/g, "“$1”");
  const beginsWithName = /^(mcpkeep|https?:|[a-z\d-]+: )/.test(text);
  const first = beginsWithName ? text.charAt(0) : text.charAt(0).toUpperCase();
  return first + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

/**
 * What went wrong, and the error's own message if that adds to it.
 * @param {Problem} problem
 */
export function problemText({ code, message }) {
  const plain = PROBLEM_TEXTS[code];
  if (!plain) return { plain: sentence(message), details: "" };
  return { plain, details: WITHOUT_DETAILS.has(code) ? "" : sentence(message) };
}

/** @param {unknown} error */
export function describeFailure(error) {
  if (!(error instanceof ApiError)) return error instanceof Error ? error.message : String(error);
  const { plain, details } = problemText(error.problem);
  const { code, field, hint } = error.problem;
  const nextStep = hint && (field || !(code in PROBLEM_TEXTS)) ? sentence(hint) : "";
  return [plain, details, nextStep].filter(Boolean).join(" ");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.max(Math.round(milliseconds / 1000), 0);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)} h`;
  return counted(Math.floor(seconds / 86400), "day");
}

/** @param {string} time */
export function ago(time) {
  const passed = Date.now() - Date.parse(time);
  return passed < 60_000 ? "just now" : `${span(passed)} ago`;
}

/**
 * The time of day, with the date unless that is today.
 * @param {string} at
 * @param {boolean} [withSeconds]
 */
export function clock(at, withSeconds = false) {
  const time = new Date(at);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, {
    ...(!isToday && { month: "short", day: "numeric" }),
    hour: "numeric",
    minute: "2-digit",
    second: withSeconds ? "2-digit" : undefined,
  });
}

/**
 * The command line has the same rule. Unicode's category Other (C) holds
 * the control, format, private-use and unassigned characters, and Z holds the separators. The last two
 * are symbols that are drawn as nothing.
 */
const INVISIBLE = /(?! )[\p{Default_Ignorable_Code_Point}\p{C}\p{Z}\u2800\u{1d159}]/gu;

/**
 * Spells out the characters that a model would read and a person would not see.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(INVISIBLE, (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}

/**
 * As `visible`, but line breaks stay.
 * @param {string} text
 */
export function visibleLines(text) {
  return text.split("\n").map(visible).join("\n");
}
