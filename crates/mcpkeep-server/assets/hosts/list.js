// The view of the hosts that can use the tenant's agents, with a key or by having signed in.

import { listKeys, revokeKey } from "../service/api.js";
import { oneAtATime, pollWhileShown } from "../service/poll.js";
import { ago, clock, describeFailure, visible } from "../text.js";
import { confirmThen } from "../ui/dialog.js";
import {
  arrange,
  button,
  h,
  keptById,
  monogram,
  rescueFocus,
  setText,
  viewHeading,
} from "../ui/dom.js";
import { openUseIt } from "./use-it.js";

/** @import { Store } from "../service/store.js" */
/** @import { Key } from "../service/types.js" */

const POLL_MS = 3000;

/** @param {Store} store */
export function hostList(store) {
  const list = h("ul", { class: "card", "aria-label": "Hosts", hidden: true });
  const message = h("p", { class: "nothing", role: "status" }, "Loading…");
  const add = button(
    "Add host",
    () => openUseIt(store).addEventListener("close", reload),
    "primary",
    "plus",
  );
  const rows = keptById((/** @type {Key} */ key) =>
    hostRow(key, () => reload().then(() => rescueFocus(add))),
  );
  const reload = oneAtATime(async () => {
    const keys = await listKeys().catch(describeFailure);
    if (typeof keys === "string") return setText(message, keys);
    keys.sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
    const elements = rows(keys);
    keys.forEach((key, at) => {
      const facts = elements[at]?.querySelector(".facts");
      if (facts) setText(facts, factsOf(key));
    });
    arrange(list, elements);
    list.hidden = keys.length === 0;
    setText(message, keys.length ? "" : "No host has a key or has signed in.");
  });
  const heading = viewHeading("Hosts", "Each can call the tools of one agent", add);
  const element = h("div", {}, heading, list, message);
  pollWhileShown(element, POLL_MS, reload);
  return element;
}

/**
 * @param {Key} key
 * @param {() => Promise<void>} onRevoked
 */
function hostRow({ id, agent, name, client }, onRevoked) {
  const title = visible(name ?? `Key ${id}`);
  const ask = () =>
    confirmThen({
      title: `Revoke ${title}?`,
      text: `It loses the tools of the agent “${agent}” at once.`,
      verb: "Revoke",
      run: () => revokeKey(id).then(onRevoked),
    });
  const revoke = button("Revoke…", ask, "small");
  revoke.ariaLabel = `Revoke ${title}`;
  const tag = h("span", { class: "tag" }, client ? "Signed in" : "Key");
  return h(
    "li",
    { class: "host", "aria-label": title },
    monogram(title),
    h(
      "div",
      {},
      h("p", { class: "title" }, h("strong", {}, title), tag),
      h("p", { class: "facts" }),
    ),
    revoke,
  );
}

/** @param {Key} key */
function factsOf({ agent, created_at, last_used_at, expires_at }) {
  const isOver = Date.parse(expires_at ?? "") < Date.now();
  const facts = [
    `Agent ${visible(agent)}`,
    last_used_at ? `used ${ago(last_used_at)}` : "never used",
    `added ${ago(created_at)}`,
    expires_at && `${isOver ? "expired" : "expires"} ${clock(expires_at)}`,
  ];
  return facts.filter(Boolean).join(" · ");
}
