// Builds elements. A string always becomes a text node, so nothing from outside can become markup.

import { icon } from "./icons.js";

/** @import { IconName } from "./icons.js" */
/** @typedef {Node | string | false | null | undefined} Child */

const MAX_SHOWN_CHARS = 100_000;

let lastId = 0;

export function newId() {
  lastId += 1;
  return `id-${lastId}`;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined>} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * Leaves the same text alone, so that a selection lasts and a screen reader stays quiet.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Gives `parent` these children, moving as few as it can, since a move loses the focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Gives `element` the focus if that was lost with something that has gone. Behind a dialog, it waits.
 * @param {HTMLElement} element
 */
export function rescueFocus(element) {
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
  if (dialog && !dialog.contains(element)) {
    dialog.addEventListener("close", () => rescueFocus(element), { once: true });
  } else if (document.activeElement?.matches("body, dialog:not([open]) *")) {
    element.focus({ preventScroll: true });
  }
}

/**
 * Keeps one element for each id, so that drawing a list again leaves the focus where it is.
 * @template {{id: string}} Item
 * @param {(item: Item) => Element} create
 */
export function keptById(create) {
  /** @type {Map<string, Element>} */
  let kept = new Map();
  return (/** @type {Item[]} */ items) => {
    kept = new Map(items.map((item) => [item.id, kept.get(item.id) ?? create(item)]));
    return [...kept.values()];
  };
}

/**
 * @param {string} title
 * @param {...Child} body Shown once the title is clicked.
 */
export function disclosure(title, ...body) {
  return h("details", {}, h("summary", {}, title), h("div", { class: "stack tight" }, ...body));
}

/**
 * The top of a view.
 * @param {string} title
 * @param {Node | string} lead
 * @param {Node} [action]
 */
export function viewHeading(title, lead, action) {
  const words = h("div", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "muted" }, lead));
  return h("div", { class: "heading" }, words, action);
}

/**
 * Unlike `disabled`, this keeps the focus where it is.
 * @param {Element} element
 * @param {boolean} busy
 */
export function setBusy(element, busy) {
  element.ariaBusy = element.ariaDisabled = busy ? "true" : null;
}

/**
 * It shows itself busy, and ignores presses, until what `onPress` returns has settled.
 * @param {string} label
 * @param {() => unknown} onPress
 * @param {string} [kind]
 * @param {IconName} [picture]
 */
export function button(label, onPress, kind = "", picture = undefined) {
  const attributes = { type: "button", class: `button ${kind}` };
  const element = h("button", attributes, picture && icon(picture), label);
  element.addEventListener("click", ({ detail: clicks }) => {
    // By the second click of a double click, another button may have moved under the pointer.
    if (element.ariaBusy || clicks > 1) return;
    const work = onPress();
    if (!(work instanceof Promise)) return;
    setBusy(element, true);
    work.finally(() => setBusy(element, false));
  });
  return element;
}

/**
 * @param {string} label
 * @param {IconName} picture
 * @param {() => unknown} onPress
 */
export function iconButton(label, picture, onPress) {
  const element = button("", onPress, "ghost square", picture);
  element.ariaLabel = element.title = label;
  return element;
}

/**
 * Text with a button that copies all of it, even if it is too long to show.
 * @param {string} text
 * @param {string} what
 */
export function code(text, what) {
  const isLong = text.length > MAX_SHOWN_CHARS;
  const shown = isLong
    ? `${text.slice(0, MAX_SHOWN_CHARS)}\n… and more, which Copy includes`
    : text;
  const block = h("pre", { tabindex: 0 }, shown);
  const copy = iconButton(`Copy the ${what}`, "copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      fill(copy, icon("check"));
      setTimeout(() => fill(copy, icon("copy")), 1500);
    } catch {
      // Over plain HTTP, browsers offer the clipboard only on loopback.
      block.textContent = text;
      getSelection()?.selectAllChildren(block);
    }
  });
  return h("div", { class: "code" }, block, copy);
}

/**
 * The URL, if it is safe to send a browser to.
 * @param {string | null | undefined} url
 */
export function webUrl(url) {
  return url && /^https?:\/\//i.test(url) ? url : undefined;
}

/**
 * A tile with a name's first letter, in a colour of its own.
 * @param {string} name
 */
export function monogram(name) {
  const letters = [...name];
  const tile = h("span", { class: "monogram", "aria-hidden": "true" }, letters[0]);
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7);
  tile.style.setProperty("--hue", String(hue));
  return tile;
}
