// Says how something ended, when there is no form to say it in.

import { describeFailure } from "../text.js";
import { h, iconButton } from "./dom.js";

const SHOWN_MS = 12_000;

/** @param {unknown} error */
export function toastFailure(error) {
  showToast(describeFailure(error), "alert");
}

/**
 * @param {string} text
 * @param {"alert" | "status"} role
 */
export function showToast(text, role) {
  document.querySelector(".toast")?.remove();
  /** @type {HTMLElement} */
  const toast = h(
    "div",
    { class: "toast", role, popover: "manual" },
    h("p", {}, text),
    iconButton("Dismiss", "close", () => toast.remove()),
  );
  // Outside an open dialog it would be inert.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(toast);
  toast.showPopover();
  setTimeout(() => toast.remove(), SHOWN_MS);
}
