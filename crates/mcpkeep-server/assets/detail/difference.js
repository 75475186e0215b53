// How one tool's definition differs from another, down to the word.

import { indented, items, members } from "../json.js";
import { visible, visibleLines } from "../text.js";
import { h } from "../ui/dom.js";

/** A spelt-out character, a word or a sign, with the space before it. */
const TOKEN = /\s*(?:\\u\{\w+\}|[\p{L}\p{M}\p{N}_]+|\S)/gu;
/** Past this many pairs of words, the changed part is shown as replaced whole. */
const MAX_COMPARISONS = 1_000_000;

/**
 * A line for each value that differs. It is shown whole, since it may hold words for the model.
 * @param {string} before JSON, or empty if there is no such value.
 * @param {string} after
 * @param {string[]} path
 * @returns {HTMLElement[]}
 */
export function differences(before, after, path = []) {
  if (before === after) return [];
  const [was, is] = [members(before), members(after)];
  // A repeated member reaches the model too, so an object that has one is compared as text.
  const isPlain = (/** @type {string} */ json, /** @type {number} */ size) =>
    json ? json.startsWith("{") && items(json).length === size * 2 : path.length === 0;
  if (isPlain(before, was.size) && isPlain(after, is.size)) {
    const names = [...new Set([...was.keys(), ...is.keys()])].filter(
      (name) => path.length || name !== "name",
    );
    return names.flatMap((name) =>
      differences(was.get(name) ?? "", is.get(name) ?? "", [...path, name]),
    );
  }
  const [old, now] = [before, after].map((json) => visibleLines(indented(json)).match(TOKEN) ?? []);
  const marked = compare(old ?? [], now ?? []).map(([kind, text]) =>
    kind ? h(kind, {}, text) : text,
  );
  if (marked.every((part) => typeof part === "string")) return [];
  const place = h("span", { class: "muted" }, `${visible(path.join("."))}: `);
  return [h("p", { class: "change" }, place, ...marked)];
}

/** @typedef {["del" | "ins" | "", string]} Run */

/**
 * Runs of words that are removed, added and kept, by the longest common subsequence.
 * @param {string[]} old
 * @param {string[]} now
 */
function compare(old, now) {
  let [i, j, oldEnd, nowEnd] = [0, 0, old.length, now.length];
  while (i < oldEnd && j < nowEnd && old[i] === now[j]) [i, j] = [i + 1, j + 1];
  while (i < oldEnd && j < nowEnd && old[oldEnd - 1] === now[nowEnd - 1])
    [oldEnd, nowEnd] = [oldEnd - 1, nowEnd - 1];
  const [start, width] = [i, nowEnd - j + 1];
  const size = (oldEnd - i + 1) * width;
  const table = new Uint32Array(size > MAX_COMPARISONS ? 0 : size);
  const cell = (/** @type {number} */ a, /** @type {number} */ b) =>
    (a - start) * width + b - start;
  const common = (/** @type {number} */ a, /** @type {number} */ b) => table[cell(a, b)] ?? 0;
  for (let a = oldEnd - 1; a >= start && table.length; a -= 1) {
    for (let b = nowEnd - 1; b >= start; b -= 1) {
      table[cell(a, b)] =
        old[a] === now[b] ? common(a + 1, b + 1) + 1 : Math.max(common(a + 1, b), common(a, b + 1));
    }
  }

  /** @type {Run[]} */
  const runs = [["", old.slice(0, start).join("")]];
  const add = (/** @type {Run[0]} */ kind, text = "") => {
    const last = runs.at(-1);
    if (last?.[0] === kind) last[1] += text;
    else runs.push([kind, text]);
  };
  while (i < oldEnd || j < nowEnd) {
    if (i < oldEnd && j < nowEnd && old[i] === now[j]) {
      add("", old[i++]);
      j += 1;
    } else if (j === nowEnd || (i < oldEnd && common(i + 1, j) >= common(i, j + 1)))
      add("del", old[i++]);
    else add("ins", now[j++]);
  }
  add("", old.slice(oldEnd).join(""));
  return runs;
}
