// The view of an agent's servers, or of what to do when it has none.

import { PRODUCT } from "../product.js";
import { currentPlace } from "../service/address.js";
import { counted, statusText } from "../text.js";
import { arrange, button, h, rescueFocus, setText, viewHeading } from "../ui/dom.js";
import { openAdd } from "./add.js";
import { serverFilter } from "./filter.js";
import { serverRow } from "./row.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */
/** @typedef {ReturnType<typeof serverRow>} Row */

/** @param {Store} store */
export function serverList(store) {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  /** @type {Row[]} */
  let shown = [];
  /** @type {Row | undefined} */
  let lastFocused;
  const list = h("ul", { class: "servers card", "aria-label": "Servers" });
  const summary = h("span");
  const spoken = h("p", { class: "unseen", role: "status" });
  const nothing = h("p", { class: "nothing", role: "status" });
  const startAdding = () => {
    // It could hide the new server's row.
    filter.clear();
    openAdd(store);
  };
  const add = button("Add server", startAdding, "primary", "plus");
  const empty = welcome(store);
  const filter = serverFilter(store, () => draw());
  list.addEventListener("focusin", () => {
    lastFocused = shown.find(({ element }) => element.contains(document.activeElement));
  });

  /** @param {Status} status */
  const drawRow = (status) => {
    const row = rows.get(status.name) ?? serverRow(store, status);
    rows.set(status.name, row);
    const before = row.element.dataset.state;
    if (before && before !== status.state && status.state !== "connecting") {
      setText(spoken, `${status.name}: ${statusText(status).label}`);
    }
    row.draw(status);
    return row;
  };
  const draw = () => {
    const statuses = [...store.statuses.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
    const focusedAt = lastFocused ? shown.indexOf(lastFocused) : -1;
    for (const name of rows.keys()) if (!store.statuses.has(name)) rows.delete(name);
    shown = filter.apply(statuses).map(drawRow);
    arrange(
      list,
      shown.map(({ element }) => element),
    );
    list.hidden = shown.length === 0;
    if (focusedAt >= 0 && lastFocused && !shown.includes(lastFocused)) {
      rescueFocus((shown[focusedAt] ?? shown.at(-1))?.name ?? add);
    }
    list.classList.toggle("stale", store.feed === "lost");
    const hasNone = statuses.length === 0 && store.feed === "live";
    const unknown = hasNone ? unknownAgent(store) : "";
    empty.hidden = !hasNone || unknown !== "";
    setText(nothing, statuses.length > 0 && list.hidden ? "No server matches." : unknown);
    setText(summary, store.feed === "loading" ? "Loading…" : summarise(statuses));
  };
  store.listen(draw);
  // Times are shown relative to now.
  setInterval(draw, 1000);
  return h(
    "div",
    {},
    viewHeading("Servers", summary, add),
    filter.element,
    list,
    nothing,
    empty,
    spoken,
  );
}

/**
 * What to say if the address names an agent that does not exist, beside others that do.
 * @param {Store} store
 */
function unknownAgent({ agent, agents }) {
  if (!currentPlace().agent || agents.length === 0 || agents.includes(agent)) return "";
  return `There is no agent named “${agent}”. Choose one above, or add a server to create it.`;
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
    ["Press Connect", `Sign in once. ${PRODUCT} keeps the connection alive from then on.`],
    ["Use it", "Paste one address into Claude Code, Cursor or any other host."],
  ];
  return h(
    "section",
    { class: "welcome card" },
    h("img", { src: "assets/logo.svg", alt: "", height: 44 }),
    h("h2", {}, "Give your agent its tools"),
    h("p", { class: "muted" }, "Connect each MCP server here, and every host can use it."),
    h("ol", {}, ...steps.map(([name, how]) => h("li", {}, h("strong", {}, name), h("p", {}, how)))),
    button("Add your first server", () => openAdd(store), "primary"),
  );
}
