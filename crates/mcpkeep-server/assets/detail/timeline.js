// A server's recent states as a bar, and what happened to it as a list.

import { ago, problemText, sentence, span, stateText } from "../text.js";
import { fill, h } from "../ui/dom.js";

/** @import { ServerEvent, Status } from "../service/types.js" */
/** @typedef {{state: string, from: string}} Period */

const MAX_PERIODS = 24;
const MAX_LISTED = 50;
/** These events leave the connection as it is. */
const ABOUT_TOOLS = /^(tool|approval)/;

export function timeline() {
  const bar = h("div", { class: "timeline" });
  const list = h("ol", { class: "history", "aria-label": "History" });
  return {
    bar,
    list,
    /**
     * @param {ServerEvent[]} events
     * @param {Status} status
     */
    draw(events, status) {
      const oldestFirst = events.toSorted((a, b) => a.id - b.id);
      const recent = periods(oldestFirst, status).slice(-MAX_PERIODS);
      const label = `Recent states: ${recent.map(({ state }) => stateText(state).label).join(", ")}`;
      const segments = recent.map((period, index) => segment(period, recent[index + 1]));
      const start = h("span", {}, `States since ${clock(recent[0]?.from ?? status.since)}`);
      fill(
        bar,
        h("div", { class: "periods", role: "img", "aria-label": label }, ...segments),
        h("p", { class: "ends" }, start, h("span", {}, "Now")),
      );
      fill(list, ...oldestFirst.filter(isChange).slice(-MAX_LISTED).reverse().map(entry));
      if (events.length === 0) fill(list, h("li", { class: "nothing" }, "Nothing this week."));
    },
  };
}

/**
 * Whether an event differs from the one before. Every process that connects, and every manual
 * attempt, records its state again.
 * @param {ServerEvent} event
 * @param {number} index
 * @param {ServerEvent[]} all
 */
function isChange({ state, error }, index, all) {
  const before = all.slice(0, index).findLast(({ kind }) => !ABOUT_TOOLS.test(kind));
  return !state || state !== before?.state || error?.code !== before.error?.code;
}

/** @param {ServerEvent} event */
function stateAfter({ kind, state }) {
  return kind === "disabled" ? kind : state;
}

/**
 * @param {ServerEvent[]} events
 * @param {Status} status
 * @returns {Period[]}
 */
function periods(events, status) {
  const entered = events.flatMap((event) => {
    const state = stateAfter(event);
    return state ? [{ state, from: event.at }] : [];
  });
  entered.push({ state: status.state, from: status.since });
  return entered.filter(({ state }, index) => state !== entered[index - 1]?.state);
}

/**
 * A segment's width grows with the logarithm of its duration, so that seconds show beside a week.
 * @param {Period} period
 * @param {Period | undefined} next
 */
function segment({ state, from }, next) {
  const length = Math.max((next ? Date.parse(next.from) : Date.now()) - Date.parse(from), 0);
  const { label, tone } = stateText(state);
  const title = `${label} for ${span(length)}, from ${clock(from)}`;
  const element = h("span", { "data-tone": tone, title });
  element.style.flexGrow = String(Math.log2(2 + length / 1000));
  return element;
}

/** @param {ServerEvent} event */
function entry(event) {
  const { at, message, error } = event;
  const state = stateAfter(event);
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

/** @param {string} at */
function clock(at) {
  const time = new Date(at);
  const isToday = time.toDateString() === new Date().toDateString();
  /** @type {Intl.DateTimeFormatOptions} */
  const day = isToday ? {} : { month: "short", day: "numeric" };
  return time.toLocaleString(undefined, { ...day, hour: "numeric", minute: "2-digit" });
}
