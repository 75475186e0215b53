// The view of what the tenant's agents have called, newest first.

import { listCalls } from "../service/api.js";
import { oneAtATime, pollWhileShown } from "../service/poll.js";
import { counted, describeFailure } from "../text.js";
import { arrange, button, h, keptById, setText, viewHeading } from "../ui/dom.js";
import { searchBox, setOptions } from "../ui/form.js";
import { toastFailure } from "../ui/toast.js";
import { callRow, OUTCOMES } from "./record.js";

/** @import { Store } from "../service/store.js" */
/** @import { Call } from "../service/types.js" */

const POLL_MS = 2000;
/** Past this many, new calls start the list afresh. */
const MAX_CALLS = 1000;

/** @param {Store} store */
export function activity(store) {
  const filters = callFilters(store);
  const list = h("ul", { class: "calls card", "aria-label": "Calls", hidden: true });
  const message = h("p", { class: "nothing", role: "status" }, "Loading…");
  const problem = h("p", { class: "note", "data-tone": "warn", role: "alert" });
  const rows = keptById(callRow);
  /** @type {{filter: string, calls: Call[], next: string | null}} */
  let shown = { filter: "", calls: [], next: null };

  const draw = () => {
    const { calls, next } = shown;
    arrange(list, rows(calls));
    filters.draw(calls);
    list.hidden = calls.length === 0;
    older.hidden = next === null;
    const isFiltered = Object.values(filters.read()).some(Boolean);
    const none = isFiltered ? "No call matches." : "No calls yet. They appear here as they end.";
    setText(message, calls.length ? "" : next ? "No recent call matches." : none);
  };
  const loadNewest = oneAtATime(async () => {
    const filter = JSON.stringify(filters.read());
    const page = await listCalls(filters.read()).catch(describeFailure);
    if (typeof page === "string") return setText(problem, page);
    setText(problem, page.dropped ? `${counted(page.dropped, "call")} could not be logged.` : "");
    const oldest = page.calls.at(-1)?.id;
    const joinsAt = shown.calls.findIndex(({ id }) => id === oldest);
    const continues = filter === shown.filter && (joinsAt >= 0 || !oldest) && page.next !== null;
    const calls = [...page.calls, ...shown.calls.slice(joinsAt + 1)];
    const keepsOlder = continues && calls.length <= Math.max(MAX_CALLS, shown.calls.length);
    shown = keepsOlder ? { ...shown, calls } : { filter, ...page };
    draw();
  });
  const loadOlder = async () => {
    const { filter, next } = shown;
    const page = await listCalls({ ...JSON.parse(filter), after: next });
    if (filter !== shown.filter || next !== shown.next) return;
    shown = { filter, calls: [...shown.calls, ...page.calls], next: page.next };
    draw();
    if (older.hidden) list.lastElementChild?.querySelector("button")?.focus();
  };
  const older = button("Show older calls", () => loadOlder().catch(toastFailure), "older");
  older.hidden = true;
  filters.element.addEventListener("input", loadNewest);
  const heading = viewHeading("Activity", "Every tool call of your agents, as it happens");
  const body = h("div", { class: "stack" }, filters.element, problem, list, message, older);
  const element = h("div", {}, heading, body);
  filters.draw([]);
  pollWhileShown(element, POLL_MS, loadNewest);
  return element;
}

/** @param {Store} store */
function callFilters(store) {
  const tool = searchBox("Search by tool");
  /** @param {string} name */
  const select = (name) => h("select", { "aria-label": `Filter by ${name}` });
  const [agent, server, outcome] = [select("agent"), select("server"), select("outcome")];
  /** @type {[string, string][]} */
  const outcomes = Object.entries(OUTCOMES).map(([value, { label }]) => [value, label]);
  setOptions(outcome, [["", "Any outcome"], ...outcomes]);
  /**
   * A name stays on offer once it has been seen, although the filter then hides its calls.
   * @param {HTMLSelectElement} control
   * @param {string} all
   * @param {(string | null)[]} names
   */
  const offer = (control, all, names) => {
    const known = new Set([...[...control.options].map(({ value }) => value), "", ...names]);
    const sorted = [...known].filter((name) => name !== null).sort();
    setOptions(
      control,
      sorted.map((name) => [name, name || all]),
    );
  };
  return {
    element: h("div", { class: "filters" }, tool, agent, server, outcome),
    read() {
      const pattern = tool.value.trim() && `*${tool.value.trim()}*`;
      return { tool: pattern, agent: agent.value, server: server.value, outcome: outcome.value };
    },
    /** @param {Call[]} calls */
    draw(calls) {
      offer(agent, "All agents", [...store.agents, ...calls.map((call) => call.agent)]);
      offer(server, "All servers", [...store.statuses.keys(), ...calls.map((call) => call.server)]);
    },
  };
}
