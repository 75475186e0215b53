// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { button, h, iconButton, newId } from "./dom.js";
import { form } from "./form.js";

/**
 * @param {{title: string, lead?: string, kind?: string, before?: Node}} heading
 * @param {...import("./dom.js").Child} body
 */
export function openDialog({ title, lead, kind, before }, ...body) {
  const id = newId();
  const dialog = h("dialog", { class: kind, "aria-labelledby": id });
  const heading = h("h2", { id, tabindex: -1 }, title);
  const close = iconButton("Close", "close", () => dialog.close());
  dialog.append(
    h("header", {}, before, h("div", {}, heading, lead && h("p", {}, lead)), close),
    h("div", { class: "body stack" }, ...body),
  );
  // A click outside closes only a drawer, since other dialogs may hold what the person typed.
  if (kind === "drawer") dialog.setAttribute("closedby", "any");
  heading.autofocus = !dialog.querySelector("[autofocus]");
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks before something that cannot be undone.
 * @param {{title: string, text: string, verb: string, run: () => Promise<unknown>}} question
 */
export function confirmThen({ title, text, verb, run }) {
  const cancel = button("Cancel", () => dialog.close());
  cancel.autofocus = true;
  const proceed = () => run().then(() => dialog.close());
  const dialog = openDialog(
    { title, kind: "small" },
    h("p", { class: "muted" }, text),
    form({ submit: verb, kind: "danger", run: proceed, beside: cancel }),
  );
}
