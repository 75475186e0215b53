// A button with a menu of further actions.

import { fill, h, iconButton } from "./dom.js";

/** @typedef {{label: string, run: () => unknown, danger?: boolean}} Item */

const GAP = 6;

/**
 * @param {string} label
 * @param {() => Item[]} items Asked each time that it opens.
 */
export function menuButton(label, items) {
  const menu = h("div", { class: "menu", role: "menu", popover: "auto", "aria-label": label });
  const opener = iconButton(label, "more", () => {});
  opener.ariaHasPopup = "menu";
  opener.popoverTargetElement = menu;

  /** @param {Item} item */
  const entry = ({ label, run, danger }) => {
    const attributes = { type: "button", role: "menuitem", tabindex: -1, "data-danger": danger };
    const element = h("button", attributes, label);
    element.addEventListener("click", () => {
      menu.hidePopover();
      opener.focus();
      run();
    });
    return element;
  };
  const follow = () => place(menu, opener.getBoundingClientRect());
  menu.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return removeEventListener("resize", follow);
    addEventListener("resize", follow);
    fill(menu, ...items().map(entry));
    menu.querySelector("button")?.setAttribute("autofocus", "");
    follow();
  });
  menu.addEventListener("keydown", (event) => {
    const entries = [...menu.querySelectorAll("button")];
    const at = entries.findIndex((element) => element.matches(":focus"));
    const target = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: -1 }[event.key];
    if (event.key === "Tab") menu.hidePopover();
    if (target === undefined) return;
    event.preventDefault();
    entries.at(target % entries.length)?.focus();
  });
  return h("span", { class: "more" }, opener, menu);
}

/**
 * Below its button, or above it in the lower half of the window.
 * @param {HTMLElement} menu
 * @param {DOMRect} button
 */
function place(menu, button) {
  const isAbove = button.top > innerHeight * 0.6;
  menu.style.top = `${scrollY + (isAbove ? button.top - GAP : button.bottom + GAP)}px`;
  menu.style.left = `${scrollX + button.right}px`;
  menu.style.translate = isAbove ? "-100% -100%" : "-100% 0";
}
