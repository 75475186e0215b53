// Calls one tool, and shows what it returns.

import { openDialog } from "../ui/dialog.js";
import { code, fill, h } from "../ui/dom.js";
import { form } from "../ui/form.js";
import { tabs } from "../ui/tabs.js";
import { jsonField, schemaFields } from "./arguments.js";

/** @import { Server } from "../service/api.js" */
/** @import { Tool } from "../service/shapes.js" */

const LONGEST_SHOWN = 100_000;

/**
 * @param {Server} server
 * @param {Tool} tool
 */
export function openTrial(server, { name, exposed_name, definition }) {
  const outcome = h("section", { class: "outcome stack tight", "aria-live": "polite" });
  const abandon = new AbortController();
  /** @param {import("./arguments.js").Fields} fields */
  const caller = ({ elements, read }) => {
    const run = async () => {
      fill(outcome);
      fill(outcome, ...result(await server.call(exposed_name, read(), abandon.signal)));
      outcome.scrollIntoView({ block: "nearest" });
    };
    return form({ submit: "Run", run }, ...elements);
  };
  const dialog = openDialog(
    { title: `Try ${name}`, lead: `This makes a real call to ${server.name}.`, kind: "wide" },
    tabs("Way to enter arguments", [
      ["Form", caller(schemaFields(definition))],
      ["JSON", caller(jsonField())],
    ]),
    outcome,
  );
  dialog.addEventListener("close", () => abandon.abort());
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
  return text.length > LONGEST_SHOWN ? `${text.slice(0, LONGEST_SHOWN)}\n… and more` : text;
}
