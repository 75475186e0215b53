// Says that something failed, when there is no form to say it in.

import { describeFailure } from "../text.js";
import { h, iconButton } from "./dom.js";

const SHOWN_MS = 12_000;

/** @param {unknown} error */
export function toastFailure(error) {
  document.querySelector(".toast")?.remove();
  /** @type {HTMLElement} */
  const toast = h(
    "div",
    { class: "toast", role: "alert", popover: "manual" },
    h("p", {}, describeFailure(error)),
    iconButton("Dismiss", "close", () => toast.remove()),
  );
  // Outside an open dialog it would be inert.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(toast);
  toast.showPopover();
  setTimeout(() => toast.remove(), SHOWN_MS);
}
