// Reads valid JSON as text, so that no long number is rounded and no repeated member is lost.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const MAX_INDENT = 12;

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * The values directly inside an array. For an object, its names and values in turn.
 * @param {string} json
 */
export function items(json) {
  const found = [];
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (depth === 1 && ",:}]".includes(token)) found.push(json.slice(start, index).trim());
    if ("{[".includes(token)) depth += 1;
    if (depth === 1 && "{[,:".includes(token)) start = index + 1;
    if ("}]".includes(token)) depth -= 1;
  }
  return found.filter(Boolean);
}

/**
 * An object's members, each as JSON. Any other value has none.
 * @param {string | undefined} json
 * @returns {Map<string, string>}
 */
export function members(json) {
  const all = json?.trimStart().startsWith("{") ? items(json) : [];
  return new Map(
    all.flatMap((name, at) => (at % 2 ? [] : [[JSON.parse(name), all[at + 1] ?? ""]])),
  );
}

/** @param {string} json */
export function indented(json) {
  let [depth, before] = [0, ""];
  const spaced = (json.match(TOKEN) ?? []).map((token) => {
    const [opened, closes] = [before === "{" || before === "[", "}]".includes(token)];
    depth += Number(opened) - Number(closes);
    const breaks = before === "," || opened !== closes;
    const gap = breaks
      ? `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`
      : before === ":"
        ? " "
        : "";
    before = token;
    return gap + token;
  });
  return spaced.join("");
}
