// The tenant's calls that wait for a person, each with Allow and Deny.

import { decideApproval, listApprovals } from "../service/api.js";
import { counted, visible } from "../text.js";
import { arrange, button, h, setText } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";

/** @import { Store } from "../service/store.js" */
/** @import { CallApproval } from "../service/types.js" */

/** The event stream tells only of this agent's calls, and not of a request that has expired. */
const POLL_MS = 10_000;

/** @param {Store} store */
export function waitingCalls(store) {
  /** @type {Map<string, Element>} */
  let cards = new Map();
  let latest = 0;
  const heading = h("h2", { role: "status" });
  const list = h("div", { class: "stack" });
  const element = h("section", { class: "approval banner stack", hidden: true }, heading, list);

  const reload = async () => {
    latest += 1;
    const number = latest;
    const approvals = await listApprovals().catch(() => undefined);
    if (!approvals || number !== latest) return;
    // A card keeps its place, and a new one comes last, so that no button moves under a click.
    const ids = new Set(approvals.map(({ id }) => id));
    cards = new Map([...cards].filter(([id]) => ids.has(id)));
    for (const approval of approvals) {
      if (!cards.has(approval.id)) cards.set(approval.id, card(approval, reload));
    }
    arrange(list, [...cards.values()]);
    setText(heading, `${counted(cards.size, "call")} to approve`);
    element.hidden = cards.size === 0;
  };
  store.listen((event) => event?.kind.startsWith("approval_") && reload());
  setInterval(() => document.hidden || reload(), POLL_MS);
  reload();
  return element;
}

/**
 * @param {CallApproval} approval
 * @param {() => Promise<void>} reload
 */
function card({ id, agent, server, tool, arguments_text }, reload) {
  /** @param {boolean} allow */
  const decide = (allow) => () => decideApproval(id, allow).catch(toastFailure).then(reload);
  return h(
    "div",
    { class: "stack tight", role: "group", "aria-label": `Call ${id}` },
    h("p", {}, `Agent ${visible(agent)} calls `, h("code", {}, visible(tool)), ` on ${server}`),
    h("div", { class: "code" }, h("pre", {}, arguments_text)),
    h(
      "div",
      { class: "buttons" },
      button("Deny", decide(false)),
      button("Allow once", decide(true), "primary"),
    ),
  );
}
