// Tabs, which the arrow keys move between.

import { h, newId } from "./dom.js";

/**
 * @param {string} label
 * @param {[string, Node][]} pages
 * @param {(index: number) => boolean} [mayShow] Asked before another page is shown.
 */
export function tabs(label, pages, mayShow = () => true) {
  const parts = pages.map(([title, content], index) => {
    const [id, panelId] = [newId(), newId()];
    const tab = h("button", { id, type: "button", role: "tab", "aria-controls": panelId }, title);
    tab.addEventListener("click", () => select(index));
    tab.addEventListener("keydown", ({ key }) => {
      const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[key];
      if (target !== undefined) select((target + pages.length) % pages.length)?.focus();
    });
    const panel = h("div", { id: panelId, role: "tabpanel", "aria-labelledby": id }, content);
    return { tab, panel };
  });
  /** @param {number} chosen */
  const select = (chosen) => {
    if (parts[chosen]?.panel.hidden && !mayShow(chosen)) return undefined;
    parts.forEach(({ tab, panel }, index) => {
      tab.ariaSelected = String(index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      panel.hidden = index !== chosen;
    });
    return parts[chosen]?.tab;
  };
  select(0);
  const list = h("div", { role: "tablist", "aria-label": label }, ...parts.map(({ tab }) => tab));
  return h("div", { class: "stack" }, list, ...parts.map(({ panel }) => panel));
}
