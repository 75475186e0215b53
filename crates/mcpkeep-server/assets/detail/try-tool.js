// Calls one tool, and shows what it returns.

import { describeFailure } from "../text.js";
import { openDialog } from "../ui/dialog.js";
import { code, fill, h } from "../ui/dom.js";
import { form } from "../ui/form.js";
import { tabs } from "../ui/tabs.js";
import { jsonField, schemaFields } from "./arguments.js";

/** @import { Server } from "../service/api.js" */
/** @import { Tool } from "../service/types.js" */

const MAX_SHOWN_CHARS = 100_000;

/**
 * @param {Server} server
 * @param {Tool} tool
 */
export function openTryTool(server, { name, exposed_name, definition }) {
  const abandon = new AbortController();
  /** @param {string} json */
  const call = (json) => server.call(exposed_name, json, abandon.signal);
  const dialog = openDialog(
    { title: `Try ${name}`, lead: `This makes a real call to ${server.name}.`, kind: "wide" },
    tabs("Way to enter arguments", [
      ["Form", callForm(schemaFields(definition), call)],
      ["JSON", callForm(jsonField(), call)],
    ]),
  );
  dialog.addEventListener("close", () => abandon.abort());
}

/**
 * A form, and the result of its last call. Once the fields are edited, that result is folded away
 * with the arguments that it belongs to.
 * @param {import("./arguments.js").Fields} fields
 * @param {(json: string) => Promise<string>} call
 */
function callForm({ elements, read }, call) {
  const outcome = h("section", { class: "outcome stack tight", "aria-live": "polite" });
  let sent = "";
  let isEdited = false;
  const foldAway = () => {
    const parts = [h("h3", {}, "Arguments"), code(clipped(sent), "arguments"), ...outcome.children];
    const summary = h("summary", {}, "An earlier call, with other arguments");
    fill(outcome, h("details", {}, summary, h("div", { class: "stack tight" }, ...parts)));
  };
  const run = async () => {
    sent = read();
    isEdited = false;
    fill(outcome);
    try {
      fill(outcome, ...result(await call(sent)));
    } catch (error) {
      if (!isEdited) throw error;
      throw new Error(`An earlier call, with other arguments, failed. ${describeFailure(error)}`);
    }
    if (isEdited) foldAway();
    outcome.scrollIntoView({ block: "nearest" });
  };
  const element = form({ submit: "Run", run }, ...elements);
  element.addEventListener("input", () => {
    if (!isEdited && outcome.hasChildNodes()) foldAway();
    isEdited = true;
  });
  return h("div", { class: "stack" }, element, outcome);
}

/** @param {string} json */
function result(json) {
  /** @type {{isError?: unknown, content?: unknown}} */
  const { isError, content } = JSON.parse(json);
  const blocks = Array.isArray(content) ? content : [];
  const texts = blocks.map((block) =>
    typeof block?.text === "string" ? block.text : `[${JSON.stringify(block?.type)} content]`,
  );
  const whole = code(clipped(json), "JSON");
  return [
    h("h3", { "data-failed": isError === true }, isError ? "The tool reported an error" : "Result"),
    texts.length ? code(clipped(texts.join("\n\n")), "result") : whole,
    texts.length > 0 && h("details", {}, h("summary", {}, "As JSON"), whole),
  ];
}

/** @param {string} text */
function clipped(text) {
  return text.length > MAX_SHOWN_CHARS ? `${text.slice(0, MAX_SHOWN_CHARS)}\n… and more` : text;
}
