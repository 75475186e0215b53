// Calls that wait for a person, each with Allow and Deny.

import { decideApproval } from "../service/api.js";
import { counted, visible } from "../text.js";
import { arrange, button, code, disclosure, h, keptById, rescueFocus, setText } from "../ui/dom.js";
import { showToast, toastFailure } from "../ui/toast.js";
import { argumentList } from "./values.js";

/** @import { Store } from "../service/store.js" */
/** @import { CallApproval } from "../service/types.js" */

const ALLOWED = "Allowed once. Tell the agent to make the call again, and it will run.";
const DENIED = "Denied. The agent is told so if it makes the call again.";

/**
 * The oldest come first, so that a new call moves no button under a click.
 * @param {Store} store
 * @param {(approval: CallApproval) => boolean} isWanted
 */
export function waitingCalls(store, isWanted) {
  const heading = h("h2", { tabindex: -1, "aria-live": "polite" });
  const list = h("div", { class: "stack" });
  const element = h("section", { class: "approval waiting stack", hidden: true }, heading, list);
  /** @param {boolean} allow */
  const afterDecision = async (allow) => {
    showToast(allow ? ALLOWED : DENIED, "status");
    await store.refresh();
    const title = element.closest("dialog, main")?.querySelector("header h2, h1");
    rescueFocus(element.hidden && title instanceof HTMLElement ? title : heading);
  };
  const cards = keptById((/** @type {CallApproval} */ call) => approvalCard(call, afterDecision));
  const draw = () => {
    const approvals = store.approvals.filter(isWanted);
    arrange(list, cards(approvals));
    setText(heading, `${counted(approvals.length, "call")} to approve`);
    element.hidden = approvals.length === 0;
  };
  draw();
  return { element, stop: store.listen(draw) };
}

/**
 * A button that floats over the page while the waiting calls are scrolled out of sight.
 * @param {Store} store
 * @param {HTMLElement} section
 */
export function waitingReminder(store, section) {
  const element = button("", () => section.querySelector("h2")?.focus(), "primary reminder");
  let isInSight = true;
  const draw = () => {
    element.hidden = isInSight || store.approvals.length === 0;
    setText(element, `Show ${counted(store.approvals.length, "call")} to approve`);
  };
  new IntersectionObserver((entries) => {
    isInSight = entries.at(-1)?.isIntersecting ?? true;
    draw();
  }).observe(section);
  store.listen(draw);
  return element;
}

/**
 * @param {CallApproval} approval
 * @param {(allow: boolean) => Promise<void>} onDecided
 */
export function approvalCard(approval, onDecided) {
  const { id, agent, server, tool } = approval;
  /** @param {boolean} allow */
  const decide = (allow) => () =>
    decideApproval(id, allow).then(() => onDecided(allow), toastFailure);
  return h(
    "div",
    { class: "stack tight", role: "group", "aria-label": `Call ${id}` },
    h(
      "p",
      {},
      `Agent ${visible(agent)} wants to call `,
      h("code", {}, visible(tool)),
      ` on ${server}`,
    ),
    argumentList(approval.arguments),
    disclosure("As JSON", code(approval.arguments_text, "arguments")),
    h(
      "div",
      { class: "buttons" },
      button("Deny", decide(false)),
      button("Allow once", decide(true), "primary"),
    ),
  );
}
