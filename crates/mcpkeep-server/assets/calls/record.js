// One call from the log: its line in the list, and its arguments and result.

import { readCall } from "../service/api.js";
import { clock, sentence, span, visible } from "../text.js";
import { openDialog } from "../ui/dialog.js";
import { code, h } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";
import { resultView } from "./result.js";
import { argumentList } from "./values.js";

/** @import { Call } from "../service/types.js" */

/** @type {Record<string, {label: string, tone: string}>} */
export const OUTCOMES = {
  ok: { label: "Succeeded", tone: "good" },
  tool_error: { label: "Tool error", tone: "bad" },
  rpc_error: { label: "Server error", tone: "bad" },
  input_required: { label: "Asked a question", tone: "busy" },
  approval_needed: { label: "Needed approval", tone: "warn" },
  needs_auth: { label: "Needed sign-in", tone: "warn" },
  denied: { label: "Denied", tone: "quiet" },
  invalid: { label: "Invalid", tone: "bad" },
  limited: { label: "Over a limit", tone: "shaky" },
  unavailable: { label: "Unreachable", tone: "shaky" },
  unknown: { label: "May have run", tone: "shaky" },
  cancelled: { label: "Cancelled", tone: "quiet" },
};

/** @type {Record<string, string>} */
const ROUTES = {
  cli: "the command line",
  stdio: "a local host",
  mcp: "the MCP endpoint",
  rest: "the API",
  page: "this page",
  library: "a program",
};

/** @param {Call} call */
export function callRow(call) {
  const { id, at, agent, server, tool } = call;
  const open = h(
    "button",
    { type: "button", "aria-haspopup": "dialog" },
    h(
      "span",
      { class: "what" },
      h("code", {}, visible(tool)),
      h("span", { class: "hint" }, [server, visible(agent)].filter(Boolean).join(" · ")),
    ),
    badge(call),
    h("span", { class: "hint" }, duration(call)),
    h("time", { class: "hint", datetime: at }, clock(at, true)),
  );
  open.addEventListener("click", () => readCall(id).then(openCall, toastFailure));
  return h("li", {}, open);
}

/** @param {Call} call */
function openCall(call) {
  const { at, agent, server, tool, via, error, approved_by, result } = call;
  const facts = [clock(at, true), duration(call), approved_by && `approved by ${approved_by}`];
  const lead = `Agent ${visible(agent)}${server ? ` on ${server}` : ""}, through ${ROUTES[via] ?? via}`;
  const given = call.arguments;
  openDialog(
    { title: visible(tool), lead, kind: "wide" },
    h(
      "div",
      { class: "overview" },
      badge(call),
      h("p", { class: "facts" }, facts.filter(Boolean).join(" · ")),
    ),
    error && !result && h("p", { class: "note", "data-tone": "bad" }, sentence(error)),
    given &&
      h(
        "div",
        { class: "stack tight" },
        h("h3", {}, "Arguments"),
        given.startsWith("{") ? argumentList(given) : start(given),
      ),
    result &&
      h(
        "div",
        { class: "outcome stack tight" },
        ...(result.startsWith("{") ? resultView(result) : [h("h3", {}, "Result"), start(result)]),
      ),
    !given &&
      !result &&
      h("p", { class: "hint" }, "The log has no arguments or result for this call."),
  );
}

/** @param {string} json Of a large value, the log keeps a string with the start of its JSON. */
function start(json) {
  if (!json.startsWith('"')) return code(json, "value");
  const note = h("p", { class: "hint" }, "It was too large, so only its start was kept.");
  return h("div", { class: "stack tight" }, note, code(JSON.parse(json), "start"));
}

/** @param {Call} call */
function badge({ outcome }) {
  const { label, tone } = OUTCOMES[outcome] ?? { label: outcome, tone: "quiet" };
  return h("span", { class: "badge", "data-tone": tone }, label);
}

/** @param {Call} call */
function duration({ duration_ms }) {
  return duration_ms < 1000 ? `${Math.ceil(duration_ms)} ms` : span(duration_ms);
}
