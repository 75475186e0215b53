// The page of a person who is logged in. It shows the agent, view and server that the address names.

import { activity } from "./calls/activity.js";
import { waitingCalls, waitingReminder } from "./calls/waiting.js";
import { openDetail } from "./detail/drawer.js";
import { header } from "./header.js";
import { hostList } from "./hosts/list.js";
import { PRODUCT } from "./product.js";
import { serverList } from "./servers/list.js";
import { currentPlace, leaveServer, onPlaceChange } from "./service/address.js";
import { fill, h, setText } from "./ui/dom.js";

/** @import { Store } from "./service/store.js" */

const LOST = `${PRODUCT} is not answering, so what you see may be out of date. Reconnecting…`;

/** @param {Store} store */
export function showApp(store) {
  const { agents } = store;
  const likeliestAgent = agents.includes("default") ? "default" : (agents[0] ?? "default");
  const servers = serverList(store);
  const views = [
    { id: "", title: "Servers", create: () => servers },
    { id: "activity", title: "Activity", create: () => activity(store) },
    { id: "hosts", title: "Hosts", create: () => hostList(store) },
  ];
  const top = header(store, views);
  const banner = h("p", { class: "note banner", "data-tone": "warn", role: "status" });
  const waiting = waitingCalls(store, () => true);
  const shown = h("div");
  const version = h("p", { class: "version" }, `${PRODUCT} ${store.info.version}`);
  const reminder = waitingReminder(store, waiting.element);
  const main = h("main", { class: "content" }, banner, waiting.element, shown, version, reminder);
  document.body.replaceChildren(top.element, main);

  const followDetail = detailOfAddress(store);
  store.listen(() => {
    const count = store.approvals.length;
    document.title = count ? `(${count}) ${PRODUCT}` : PRODUCT;
    setText(banner, store.feed === "lost" ? LOST : "");
    followDetail();
  });
  const followAddress = () => {
    const place = currentPlace();
    const view = views.find(({ id }) => id === place.view) ?? views[0];
    if (view && shown.dataset.view !== view.id) {
      shown.dataset.view = view.id;
      fill(shown, view.create());
    }
    top.draw(shown.dataset.view);
    const agent = place.agent || likeliestAgent;
    if (agent !== store.agent) {
      closeDialogs();
      store.follow(agent);
    }
    followDetail();
  };
  onPlaceChange(followAddress);
  followAddress();
}

/**
 * Gives a function that opens or closes a server's detail, as the address says.
 * @param {Store} store
 */
function detailOfAddress(store) {
  /** @type {{name: string, dialog: HTMLDialogElement} | undefined} */
  let open;
  return () => {
    const name = currentPlace().server;
    const status = store.statuses.get(name ?? "");
    if (open && open.name !== status?.name) {
      open = undefined;
      closeDialogs();
    }
    if (name && !status && store.feed === "live") leaveServer();
    if (!status || open) return;
    const dialog = openDetail(store, status);
    open = { name: status.name, dialog };
    dialog.addEventListener("close", () => {
      if (open?.dialog !== dialog) return;
      open = undefined;
      leaveServer();
    });
  };
}

function closeDialogs() {
  for (const dialog of [...document.querySelectorAll("dialog")].reverse()) dialog.close();
}
