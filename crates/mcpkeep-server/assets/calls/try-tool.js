// Calls one tool, and shows what it returns.

import { indented, isJson } from "../json.js";
import { ApiError, listApprovals } from "../service/api.js";
import { callTool } from "../service/call.js";
import { describeFailure, span } from "../text.js";
import { openDialog } from "../ui/dialog.js";
import { button, code, disclosure, fill, h, rescueFocus, setText } from "../ui/dom.js";
import { FieldError, field, form, markField, textArea } from "../ui/form.js";
import { tabs } from "../ui/tabs.js";
import { schemaFields } from "./arguments.js";
import { resultView } from "./result.js";
import { approvalCard } from "./waiting.js";

/** @import { Server } from "../service/api.js" */
/** @import { Progress, Tool } from "../service/types.js" */
/** @import { Child } from "../ui/dom.js" */

const CANCELLED = "Cancelled. The tool was asked to stop, but it may already have run.";

/**
 * Kept, so that closing the dialog by mistake loses nothing that was typed.
 * @type {{key: string, editor: ReturnType<typeof argumentsEditor>} | undefined}
 */
let last;

/**
 * @param {Server} server
 * @param {Tool} tool
 */
export function openTryTool(server, { name, exposed_name, definition }) {
  const key = JSON.stringify([server.callPath(exposed_name), definition.inputSchema]);
  if (last?.key !== key) last = { key, editor: argumentsEditor(definition.inputSchema) };
  const { editor } = last;
  const outcome = h("section", { class: "outcome stack tight", "aria-live": "polite" });
  let [sent, isEdited, isRunning] = ["", false, false];
  let stop = new AbortController();

  // A result must not stand under arguments that it does not belong to.
  const foldAway = () => {
    const parts = [
      h("h3", {}, "Arguments"),
      code(indented(sent), "arguments"),
      ...outcome.children,
    ];
    fill(outcome, disclosure("An earlier call, with other arguments", ...parts));
  };
  const call = async () => {
    let wasCancelled = false;
    stop = new AbortController();
    const progress = progressView(() => {
      wasCancelled = true;
      stop.abort();
    });
    isRunning = true;
    fill(outcome, progress.element);
    outcome.scrollIntoView({ block: "nearest" });
    const parts = await callTool(server.callPath(exposed_name), sent, stop, progress.draw)
      .then(resultView)
      .catch((error) => (wasCancelled ? [failure(CANCELLED)] : explain(error, call)));
    isRunning = false;
    fill(outcome, ...parts, progress.finish());
    if (isEdited) foldAway();
    outcome.scrollIntoView({ block: "nearest" });
    const submit = fields.querySelector("[type=submit]");
    if (submit instanceof HTMLElement) rescueFocus(submit);
  };
  const run = async () => {
    if (isRunning) return;
    [sent, isEdited] = [editor.read(), false];
    await call();
  };
  const fields = form({ submit: "Run", run }, editor.element);
  fields.addEventListener("input", () => {
    if (!isEdited && !isRunning && outcome.hasChildNodes()) foldAway();
    isEdited = true;
  });
  const lead = `This makes a real call to ${server.name}.`;
  const dialog = openDialog({ title: `Try ${name}`, lead, kind: "wide" }, fields, outcome);
  dialog.addEventListener("close", () => stop.abort());
}

/**
 * A form and a JSON view of the same arguments.
 * @param {unknown} schema
 */
function argumentsEditor(schema) {
  const fields = schemaFields(schema);
  const json = textArea("json", { rows: 8 });
  let [isJsonShown, copied] = [false, ""];
  const readJson = () => {
    const text = json.value.trim();
    if (text.startsWith("{") && isJson(text)) return text;
    throw new FieldError("json", "Enter a JSON object.");
  };
  /** @param {number} index */
  const mayShow = (index) => {
    try {
      if (index === 1) json.value = copied = indented(fields.read() || "{}");
      else if (json.value !== copied) fields.write(readJson());
      isJsonShown = index === 1;
      return true;
    } catch (error) {
      const place = json.form && markField(json.form, error);
      if (place) setText(place, describeFailure(error));
      return false;
    }
  };
  return {
    element: tabs(
      "Way to enter arguments",
      [
        ["Form", fields.element],
        ["JSON", field("Arguments", json)],
      ],
      mayShow,
    ),
    read() {
      if (isJsonShown) return readJson();
      fields.check(true);
      return fields.read();
    },
  };
}

/** @param {() => void} cancel */
function progressView(cancel) {
  const began = Date.now();
  // A screen reader is not to read out each second.
  const time = h("p", { class: "hint", "aria-live": "off" }, "Running…");
  const bar = h("progress", { "aria-label": "Progress" });
  const words = h("p", { class: "hint" });
  const ticking = setInterval(() => setText(time, `Running for ${span(Date.now() - began)}`), 1000);
  return {
    element: h(
      "div",
      { class: "running" },
      h("div", {}, time, bar, words),
      button("Cancel", cancel, "small"),
    ),
    /** @param {Progress} report */
    draw({ progress, total, message }) {
      if (total && total > 0) [bar.max, bar.value] = [total, progress];
      setText(
        words,
        [total ? `${progress} of ${total}` : `${progress} done`, message]
          .filter(Boolean)
          .join(" · "),
      );
    },
    finish() {
      clearInterval(ticking);
      const taken = Date.now() - began;
      return taken >= 1000 && h("p", { class: "hint" }, `After ${span(taken)}`);
    },
  };
}

/**
 * @param {unknown} error
 * @param {() => Promise<void>} repeat Runs a call that was allowed, and uses up a denial.
 * @returns {Promise<Child[]>}
 */
async function explain(error, repeat) {
  const id = error instanceof ApiError && error.problem.approval_id;
  const approvals = id ? await listApprovals().catch(() => []) : [];
  const approval = approvals.find((it) => it.id === id);
  if (!approval) return [failure(describeFailure(error))];
  const title = h("h3", {}, "This call needs approval");
  return [h("div", { class: "approval stack tight" }, title, approvalCard(approval, repeat))];
}

/** @param {string} text */
function failure(text) {
  return h("p", { class: "note", "data-tone": "bad" }, text);
}
