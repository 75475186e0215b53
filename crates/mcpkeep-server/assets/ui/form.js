// Forms that explain a refusal beside the field that caused it.

import { ApiError } from "../service/api.js";
import { describeFailure } from "../text.js";
import { h, newId, setBusy } from "./dom.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

const VERBATIM = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };

/** What was typed cannot be used. */
export class FieldError extends Error {
  /**
   * @param {string} field
   * @param {string} message
   */
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

/**
 * A box for text that no browser should correct or remember.
 * @param {string} name
 * @param {Record<string, string | boolean>} [attributes]
 */
export function textInput(name, attributes = {}) {
  return h("input", { name, type: "text", ...VERBATIM, ...attributes });
}

/**
 * As `textInput`, for text that may have line breaks, which an `input` would turn into spaces.
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
export function textArea(name, attributes) {
  return h("textarea", { name, ...VERBATIM, ...attributes });
}

/** @param {string} label Also its placeholder. */
export function searchBox(label) {
  return textInput("search", { type: "search", placeholder: label, "aria-label": label });
}

/**
 * Gives a `select` these options, each a value and its label, and keeps what is chosen.
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} options
 */
export function setOptions(select, options) {
  const shown = [...select.options].map(({ value, textContent }) => [value, textContent]);
  if (JSON.stringify(shown) === JSON.stringify(options)) return;
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, label]) => h("option", { value }, label)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

/**
 * @param {string} label
 * @param {Control} control
 * @param {string | Node} [hint]
 */
export function field(label, control, hint = "") {
  const [hintId, errorId] = [newId(), newId()];
  control.id = newId();
  control.setAttribute("aria-describedby", `${errorId} ${hintId}`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    h("p", { id: errorId, class: "error", role: "alert" }),
    h("p", { id: hintId, class: "hint" }, hint),
  );
}

/**
 * @param {{submit: string, run: () => Promise<unknown>, kind?: string, beside?: Node}} options
 * @param {...import("./dom.js").Child} fields
 */
export function form({ submit, run, kind = "primary", beside }, ...fields) {
  const general = h("p", { class: "error", role: "alert" });
  const send = h("button", { type: "submit", class: `button ${kind}` }, submit);
  const buttons = h("div", { class: "buttons" }, beside, send);
  const element = h("form", { class: "stack", novalidate: true }, ...fields, general, buttons);
  const clear = () => {
    for (const error of element.querySelectorAll(".error")) error.textContent = "";
    for (const control of element.elements) control.ariaInvalid = null;
  };
  element.addEventListener("input", clear);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (send.ariaBusy) return;
    clear();
    setBusy(send, true);
    await run().catch((error) => {
      (markField(element, error) ?? general).textContent = describeFailure(error);
    });
    setBusy(send, false);
  });
  return element;
}

/**
 * Marks the field that an error names, and returns the element for its message.
 * @param {HTMLFormElement} element
 * @param {unknown} error
 */
export function markField(element, error) {
  const name =
    error instanceof ApiError ? error.problem.field : error instanceof FieldError && error.field;
  const control = name && element.elements.namedItem(name);
  if (!(control instanceof HTMLElement)) return null;
  control.ariaInvalid = "true";
  control.focus();
  return control.parentElement?.querySelector(".error") ?? null;
}
