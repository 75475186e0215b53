// Tools that changed since they were approved, and wait for a person to look.

import { button, fill, h } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";
import { counted } from "../words.js";

/** @import { Server } from "../service/api.js" */
/** @import { Pending, Status, ToolChange } from "../service/shapes.js" */

/**
 * @param {Server} server
 * @param {() => Promise<void>} reload
 */
export function approval(server, reload) {
  const element = h("section", { class: "approval stack tight", hidden: true });
  let shown = "";
  return {
    element,
    /**
     * @param {Pending} pending
     * @param {Status} status
     */
    draw({ changes, fingerprint }, { managed }) {
      element.hidden = changes.length === 0;
      const gist = JSON.stringify([changes, fingerprint, managed]);
      if (gist === shown) return;
      shown = gist;
      const approve = () =>
        server.post("approve", { fingerprint }).catch(toastFailure).then(reload);
      fill(
        element,
        h("h3", {}, `${counted(changes.length, "change")} to approve`),
        h("p", { class: "hint" }, "New and changed tools are held back from hosts until then."),
        ...changes.map(difference),
        managed
          ? h("p", { class: "hint" }, "Only the operator can approve them.")
          : h("div", { class: "buttons" }, button("Approve", approve, "primary")),
      );
    },
  };
}

/**
 * Every member that differs is shown whole, since any of them can hold words for the model.
 * @param {ToolChange} change
 */
function difference({ name, before, after }) {
  const [was, is] = [members(before), members(after)];
  const keys = [...new Set([...was.keys(), ...is.keys()])];
  const lines = keys
    .filter((key) => key !== "name" && was.get(key) !== is.get(key))
    .flatMap((key) => [
      was.has(key) && h("del", {}, `${key}: ${was.get(key)}`),
      is.has(key) && h("ins", {}, `${key}: ${is.get(key)}`),
    ]);
  const kind = before ? (after ? "Changed" : "Gone") : "New";
  const title = h("p", { class: "title" }, h("code", {}, name), h("span", { class: "tag" }, kind));
  return h("div", { class: "difference" }, title, ...lines);
}

/** @param {object | null} definition */
function members(definition) {
  const entries = Object.entries(definition ?? {});
  return new Map(entries.map(([key, value]) => [key, visible(JSON.stringify(value, null, 2))]));
}

/**
 * Spells out the characters that a model would read and a person would not see.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/\p{Cf}/gu, (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}
