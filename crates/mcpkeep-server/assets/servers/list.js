// The main view: every server of the agent, or what to do when there is none.

import { waitingCalls } from "../approvals/waiting.js";
import { counted, stateText } from "../text.js";
import { arrange, button, h, setText } from "../ui/dom.js";
import { openAdd } from "./add.js";
import { serverRow } from "./row.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

const LOST = "mcpkeep is not answering, so what you see may be out of date. Reconnecting…";

/** @param {Store} store */
export function serverList(store) {
  /** @type {Map<string, ReturnType<typeof serverRow>>} */
  const rows = new Map();
  const list = h("ul", { class: "servers card", "aria-label": "Servers" });
  const summary = h("p", { class: "muted" });
  const banner = h("p", { class: "note banner", "data-tone": "warn", role: "status" });
  const spoken = h("p", { class: "unseen", role: "status" });
  const add = button("Add server", () => openAdd(store), "primary", "plus");
  const empty = welcome(store);

  const draw = () => {
    const statuses = [...store.statuses.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
    const hadFocus = list.contains(document.activeElement);
    for (const name of rows.keys()) if (!store.statuses.has(name)) rows.delete(name);
    const elements = statuses.map((status) => {
      const row = rows.get(status.name) ?? serverRow(store, status);
      rows.set(status.name, row);
      const before = row.element.dataset.state;
      if (before && before !== status.state && status.state !== "connecting") {
        setText(spoken, `${status.name}: ${stateText(status.state).label}`);
      }
      row.draw(status);
      return row.element;
    });
    arrange(list, elements);
    if (hadFocus && !list.contains(document.activeElement)) add.focus();
    list.hidden = statuses.length === 0;
    list.classList.toggle("stale", store.feed === "lost");
    empty.hidden = statuses.length > 0 || store.feed !== "live";
    setText(banner, store.feed === "lost" ? LOST : "");
    setText(summary, store.feed === "loading" ? "Loading…" : summarise(statuses));
  };
  store.listen(draw);
  // Times are shown relative to now.
  setInterval(draw, 1000);
  draw();

  const heading = h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", {}, "Servers"), summary),
    add,
  );
  const footer = h("p", { class: "version" }, `mcpkeep ${store.info.version}`);
  const waiting = waitingCalls(store);
  return h("main", { class: "content" }, banner, waiting, heading, list, empty, footer, spoken);
}

/** @param {Status[]} statuses */
function summarise(statuses) {
  if (statuses.length === 0) return "None yet";
  const ready = statuses.filter(({ state }) => state === "ready");
  const tools = ready.reduce((sum, status) => sum + status.tool_count, 0);
  return `${ready.length} of ${statuses.length} connected · ${counted(tools, "tool")}`;
}

/** @param {Store} store */
function welcome(store) {
  const steps = [
    ["Add a server", "Pick one from the catalog, or paste the URL of any MCP server."],
    ["Press Connect", "Sign in once. mcpkeep keeps the connection alive from then on."],
    ["Use it", "Paste one address into Claude Code, Cursor or any other host."],
  ];
  return h(
    "section",
    { class: "welcome card" },
    h("img", { src: "assets/logo.svg", alt: "", width: 44, height: 44 }),
    h("h2", {}, "Give your agent its tools"),
    h("p", { class: "muted" }, "Connect each MCP server here, and every host can use it."),
    h("ol", {}, ...steps.map(([name, how]) => h("li", {}, h("strong", {}, name), h("p", {}, how)))),
    button("Add your first server", () => openAdd(store), "primary"),
  );
}
