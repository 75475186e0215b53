// One server in the list. It is drawn in place, so that the focus stays where it is.

import { goTo } from "../service/address.js";
import { h, monogram } from "../ui/dom.js";
import { menuButton } from "../ui/menu.js";
import { furtherActions } from "./actions.js";
import { statusView } from "./status-view.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

/**
 * @param {Store} store
 * @param {Status} status
 */
export function serverRow(store, status) {
  const showDetail = () => goTo({ server: status.name });
  const name = h("button", { type: "button", class: "name" }, status.name);
  name.ariaHasPopup = "dialog";
  name.addEventListener("click", showDetail);
  const managed = h("span", { class: "tag", title: "Only the operator can change it" }, "Managed");
  const parts = statusView(store, status);
  const more = menuButton(`More for ${status.name}`, () => [
    { label: "Tools and history", run: showDetail },
    ...furtherActions(store, status),
  ]);
  const element = h(
    "li",
    { class: "server", "aria-label": status.name },
    monogram(status.name),
    h("div", { class: "who" }, h("h2", {}, name, managed), parts.address),
    h("div", { class: "how" }, parts.badge, parts.facts),
    parts.action,
    more,
    parts.note,
  );
  return {
    element,
    name,
    /** @param {Status} latest */
    draw(latest) {
      status = latest;
      element.dataset.state = status.state;
      managed.hidden = !status.managed;
      parts.draw(status);
    },
  };
}
