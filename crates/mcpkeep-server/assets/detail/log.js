// What a server has logged or written to stderr.

import { oneAtATime, pollWhileShown } from "../service/poll.js";
import { clock, describeFailure } from "../text.js";
import { h, setText } from "../ui/dom.js";

/** @import { Server } from "../service/api.js" */
/** @import { LogLine } from "../service/types.js" */

const POLL_MS = 2000;
const MAX_LINES = 1000;

/** @param {Server} server */
export function serverLog(server) {
  const list = h("ol", { class: "log", "aria-label": "Log", tabindex: 0, hidden: true });
  const message = h("p", { class: "nothing" }, "Loading…");
  const element = h("div", {}, list, message);
  let [after, isFollowed] = [0, false];
  const read = oneAtATime(async () => {
    const page = await server.logs(after).catch(describeFailure);
    if (typeof page === "string") return setText(message, page);
    const isAtEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 4;
    after = page.next;
    list.append(...page.lines.map(entry));
    while (list.children.length > MAX_LINES) list.firstElementChild?.remove();
    list.hidden = list.children.length === 0;
    if (isAtEnd) list.scrollTop = list.scrollHeight;
    setText(message, list.hidden ? "It has logged nothing this week." : "");
  });
  return {
    element,
    /** Reads the log now, and from then on whenever it is in sight. */
    load() {
      if (isFollowed) read();
      else pollWhileShown(element, POLL_MS, read);
      isFollowed = true;
    },
  };
}

/** @param {LogLine} line */
function entry({ at, source, text }) {
  const time = h("time", { class: "muted", datetime: at }, clock(at, true));
  return h(
    "li",
    { class: "line" },
    time,
    h("span", {}, source !== "stderr" && h("span", { class: "muted" }, `${source} `), text),
  );
}
