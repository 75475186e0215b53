// A server's tools, each with its switch.

import { openTryTool } from "../calls/try-tool.js";
import { arrange, button, fill, h, setBusy, setText } from "../ui/dom.js";
import { searchBox } from "../ui/form.js";
import { toastFailure } from "../ui/toast.js";

/** @import { Server } from "../service/api.js" */
/** @import { Status, Tool } from "../service/types.js" */

const FILTER_FROM = 9;
/** A description of this length may scroll, so the keyboard has to reach it. */
const LONG_DESCRIPTION = 200;

/** @type {Record<string, string>} */
const BLOCKED_LABELS = { denied: "Not allowed", awaiting_approval: "Needs approval" };

/**
 * @param {Server} server
 * @param {() => Promise<void>} reload
 */
export function toolList(server, reload) {
  /** @type {Map<string, ReturnType<typeof toolRow>>} */
  let rows = new Map();
  const filter = searchBox("Filter tools");
  const list = h("ul", { class: "tools", "aria-label": "Tools" });
  const nothing = h("p", { class: "nothing" }, "Loading…");
  const withheld = h("div", { class: "note", "data-tone": "quiet" });
  let whyNone = "";

  const show = () => {
    const words = filter.value.trim().toLowerCase();
    const shown = [...rows.values()].filter((row) => row.matches(words));
    arrange(
      list,
      shown.map((row) => row.element),
    );
    setText(nothing, shown.length ? "" : rows.size ? "No tool matches." : whyNone);
  };
  filter.hidden = true;
  filter.addEventListener("input", show);
  return {
    element: h("div", { class: "stack tight" }, filter, list, nothing, withheld),
    /**
     * @param {Tool[]} tools
     * @param {Status} status
     */
    draw(tools, status) {
      const before = rows;
      rows = new Map();
      for (const tool of tools) {
        const row = before.get(tool.name) ?? toolRow(server, tool, reload);
        rows.set(tool.name, row);
        row.draw(tool, status);
      }
      filter.hidden = tools.length < FILTER_FROM && !filter.value;
      whyNone =
        status.state === "ready" ? "It has no tools." : "Its tools appear once it connects.";
      const reasons = status.withheld.map(({ name, reason }) => `${name} is left out: ${reason}`);
      fill(withheld, ...[...reasons, ...status.warnings].map((note) => h("p", {}, note)));
      show();
    },
  };
}

/**
 * @param {Server} server
 * @param {Tool} tool
 * @param {() => Promise<void>} reload
 */
function toolRow(server, tool, reload) {
  const toggle = h("button", { type: "button", role: "switch", "aria-label": tool.name });
  const description = h("p", { class: "hint" });
  const [kind, tag] = [h("span", { class: "tag" }), h("span", { class: "tag" })];
  const attempt = button("Try", () => openTryTool(server, tool), "small");
  attempt.ariaLabel = `Try ${tool.name}`;
  toggle.addEventListener("click", async () => {
    if (toggle.ariaBusy) return;
    setBusy(toggle, true);
    await server.switchTool(tool.name, tool.availability !== "enabled").catch(toastFailure);
    await reload();
    setBusy(toggle, false);
  });
  const title = h("p", { class: "title" }, h("code", {}, tool.name), kind, tag);
  return {
    element: h("li", {}, h("div", {}, title, description), attempt, toggle),
    /** @param {string} words */
    matches: (words) => `${tool.name} ${description.textContent}`.toLowerCase().includes(words),
    /**
     * @param {Tool} latest
     * @param {Status} status
     */
    draw(latest, status) {
      tool = latest;
      const { availability, definition } = tool;
      const isReadOnly = definition.annotations?.readOnlyHint === true;
      setText(
        description,
        typeof definition.description === "string" ? definition.description : "",
      );
      const isDestructive = !isReadOnly && definition.annotations?.destructiveHint === true;
      const { textContent } = description;
      description.tabIndex =
        textContent.length > LONG_DESCRIPTION || textContent.includes("\n") ? 0 : -1;
      setText(kind, isDestructive ? "Destructive" : isReadOnly ? "Read-only" : "");
      kind.classList.toggle("danger", isDestructive);
      setText(tag, BLOCKED_LABELS[availability] ?? (tool.asks_first ? "Asks first" : ""));
      toggle.ariaChecked = String(availability === "enabled");
      toggle.disabled = status.managed || availability in BLOCKED_LABELS;
      attempt.disabled = availability !== "enabled";
    },
  };
}
