// A server's recent states as a bar, and what happened to it as a list.

import { fill, h } from "../ui/dom.js";
import { ago, faultWords, sentence, span, stateWords } from "../words.js";

/** @import { Happening, Status } from "../service/shapes.js" */
/** @typedef {{state: string, from: string}} Spell */

const MOST_SPELLS = 24;
const MOST_LISTED = 50;

export function timeline() {
  const bar = h("div", { class: "timeline" });
  const list = h("ol", { class: "history", "aria-label": "History" });
  return {
    bar,
    list,
    /**
     * @param {Happening[]} happenings
     * @param {Status} status
     */
    draw(happenings, status) {
      const oldestFirst = happenings.toSorted((a, b) => a.id - b.id);
      const recent = spells(oldestFirst, status).slice(-MOST_SPELLS);
      const label = `Recent states: ${recent.map(({ state }) => stateWords(state).label).join(", ")}`;
      const segments = recent.map((spell, index) => segment(spell, recent[index + 1]));
      const start = h("span", {}, `States since ${clock(recent[0]?.from ?? status.since)}`);
      fill(
        bar,
        h("div", { class: "spells", role: "img", "aria-label": label }, ...segments),
        h("p", { class: "ends" }, start, h("span", {}, "Now")),
      );
      fill(list, ...oldestFirst.filter(isNews).slice(-MOST_LISTED).reverse().map(entry));
      if (happenings.length === 0) fill(list, h("li", { class: "nothing" }, "Nothing this week."));
    },
  };
}

/**
 * Each process that connects, and each attempt that is asked for, records where it ended up.
 * @param {Happening} happening
 * @param {number} index
 * @param {Happening[]} all
 */
function isNews({ state, error }, index, all) {
  const before = all[index - 1];
  return !state || state !== before?.state || error?.code !== before.error?.code;
}

/** @param {Happening} happening */
function stateAfter({ kind, state }) {
  return kind === "disabled" ? kind : state;
}

/**
 * @param {Happening[]} happenings
 * @param {Status} status
 * @returns {Spell[]}
 */
function spells(happenings, status) {
  const entered = happenings.flatMap((happening) => {
    const state = stateAfter(happening);
    return state ? [{ state, from: happening.at }] : [];
  });
  entered.push({ state: status.state, from: status.since });
  return entered.filter(({ state }, index) => state !== entered[index - 1]?.state);
}

/**
 * Its width grows with the logarithm of its length, so that a blip still shows beside a week.
 * @param {Spell} spell
 * @param {Spell | undefined} next
 */
function segment({ state, from }, next) {
  const length = Math.max((next ? Date.parse(next.from) : Date.now()) - Date.parse(from), 0);
  const { label, tone } = stateWords(state);
  const title = `${label} for ${span(length)}, from ${clock(from)}`;
  const element = h("span", { "data-tone": tone, title });
  element.style.flexGrow = String(Math.log2(2 + length / 1000));
  return element;
}

/** @param {Happening} happening */
function entry(happening) {
  const { at, message, error } = happening;
  const state = stateAfter(happening);
  const { label, tone } = state ? stateWords(state) : { label: sentence(message), tone: "quiet" };
  const why = state && error && faultWords(error);
  return h(
    "li",
    { "data-tone": tone },
    h(
      "div",
      {},
      h("p", {}, label.replace(/\.$/, "")),
      why && h("p", { class: "hint" }, why.particulars || why.plain),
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
