// Finding a few servers among many.

import { button, h, setText } from "../ui/dom.js";
import { searchBox } from "../ui/form.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

const SHOWN_FROM = 7;

/**
 * @param {Store} store
 * @param {() => void} onChange
 */
export function serverFilter(store, onChange) {
  const search = searchBox("Search servers");
  search.addEventListener("input", onChange);
  const attention = button("", () => {
    attention.ariaPressed = String(attention.ariaPressed !== "true");
    onChange();
  });
  attention.ariaPressed = "false";
  const element = h("div", { class: "filters banner" }, search, attention);
  /** @type {Set<string>} */
  let troubled = new Set();

  /** @param {Status} status */
  const needsAttention = ({ name, state, error, withheld }) =>
    // One that is retrying is `connecting` during each attempt.
    (state === "connecting" && troubled.has(name)) ||
    error !== null ||
    withheld.length > 0 ||
    store.approvals.some((call) => call.agent === store.agent && call.server === name);
  return {
    element,
    clear() {
      [search.value, attention.ariaPressed] = ["", "false"];
      onChange();
    },
    /**
     * Gives those to show.
     * @param {Status[]} statuses
     */
    apply(statuses) {
      const [words, onlyTroubled] = [
        search.value.trim().toLowerCase(),
        attention.ariaPressed === "true",
      ];
      troubled = new Set(statuses.filter(needsAttention).map(({ name }) => name));
      setText(attention, `Needs attention (${troubled.size})`);
      element.hidden =
        statuses.length < SHOWN_FROM &&
        !words &&
        !onlyTroubled &&
        !element.matches(":focus-within");
      return statuses.filter(
        ({ name, url, command }) =>
          (!onlyTroubled || troubled.has(name)) &&
          `${name} ${url ?? command}`.toLowerCase().includes(words),
      );
    },
  };
}
