// A server's recent states as a bar, and what happened to it as a list.

import { ago, clock, problemText, sentence, span, stateText } from "../text.js";
import { fill, h } from "../ui/dom.js";

/** @import { History, Period, ServerEvent } from "../service/types.js" */

export function timeline() {
  const bar = h("div", { class: "timeline", hidden: true });
  const list = h("ol", { class: "history", "aria-label": "History" });
  return {
    bar,
    list,
    /** @param {History} history */
    draw({ periods, events }) {
      const label = `Recent states: ${periods.map(({ state }) => periodText(state).label).join(", ")}`;
      const segments = periods.map((period, index) => segment(period, periods[index + 1]));
      const start = h("span", {}, periods[0] && `States since ${clock(periods[0].from)}`);
      fill(
        bar,
        h("div", { class: "periods", role: "img", "aria-label": label }, ...segments),
        h("p", { class: "ends" }, start, h("span", {}, "Now")),
      );
      bar.hidden = periods.length === 0;
      fill(list, ...events.toReversed().map(entry));
      if (events.length === 0) fill(list, h("li", { class: "nothing" }, "Nothing this week."));
    },
  };
}

/** @param {string} state */
function periodText(state) {
  return state === "idle" ? { label: "Not running", tone: "none" } : stateText(state);
}

/**
 * A segment's width grows with the logarithm of its duration, so that seconds show beside a week.
 * @param {Period} period
 * @param {Period | undefined} next
 */
function segment({ state, from }, next) {
  const length = Math.max((next ? Date.parse(next.from) : Date.now()) - Date.parse(from), 0);
  const { label, tone } = periodText(state);
  const title = `${label} for ${span(length)}, from ${clock(from)}`;
  const element = h("span", { "data-tone": tone, title });
  element.style.flexGrow = String(Math.log2(2 + length / 1000));
  return element;
}

/** @param {ServerEvent} event */
function entry({ at, message, error, state }) {
  const { label, tone } = state ? stateText(state) : { label: sentence(message), tone: "quiet" };
  const why = state && error && problemText(error);
  return h(
    "li",
    { "data-tone": tone },
    h(
      "div",
      {},
      h("p", {}, label.replace(/\.$/, "")),
      why && h("p", { class: "hint" }, why.details || why.plain),
    ),
    h("time", { datetime: at, title: ago(at) }, clock(at)),
  );
}
