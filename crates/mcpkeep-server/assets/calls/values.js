// A call's arguments, for a person to read.

import { indented, isJson, members } from "../json.js";
import { visible, visibleLines } from "../text.js";
import { h } from "../ui/dom.js";

/**
 * Text is shown with its line breaks, and any other value as JSON. Nothing is cut or hidden.
 * @param {string} json An object.
 */
export function argumentList(json) {
  const rows = [...members(json)].flatMap(([name, value]) => {
    const text = value.startsWith('"') ? JSON.parse(value) : "";
    // Text that is blank, or that looks like another value, keeps its quotes.
    const isPlain = text.trim() && !isJson(text);
    const shown = isPlain ? visibleLines(text) : h("code", {}, visibleLines(indented(value)));
    return [h("dt", {}, visible(name)), h("dd", {}, shown)];
  });
  return rows.length
    ? h("dl", { class: "values" }, ...rows)
    : h("p", { class: "hint" }, "No arguments.");
}
