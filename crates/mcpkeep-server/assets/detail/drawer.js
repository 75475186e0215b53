// One server's detail: its status, its tools, its history and its log.

import { waitingCalls } from "../calls/waiting.js";
import { furtherActions } from "../servers/actions.js";
import { statusView } from "../servers/status-view.js";
import { oneAtATime } from "../service/poll.js";
import { describeFailure } from "../text.js";
import { openDialog } from "../ui/dialog.js";
import { h, monogram, setText } from "../ui/dom.js";
import { menuButton } from "../ui/menu.js";
import { tabs } from "../ui/tabs.js";
import { approval } from "./approval.js";
import { serverLog } from "./log.js";
import { timeline } from "./timeline.js";
import { toolList } from "./tools.js";
import { writesRule } from "./writes.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

/**
 * @param {Store} store
 * @param {Status} status
 */
export function openDetail(store, status) {
  const { name } = status;
  const server = store.server(name);
  const problem = h("p", { class: "error", role: "alert" });
  const reload = oneAtATime(async () => {
    try {
      const [{ tools, pending }, past, settings] = await Promise.all([
        server.tools(),
        server.history(),
        server.settings(),
      ]);
      list.draw(tools, status);
      writes.draw(settings, status);
      changes.draw(pending, tools, status);
      history.draw(past);
      setText(problem, "");
    } catch (error) {
      setText(problem, describeFailure(error));
    }
  });
  const parts = statusView(store, status);
  const more = menuButton(`More for ${name}`, () => furtherActions(store, status));
  const waiting = waitingCalls(store, (call) => call.agent === store.agent && call.server === name);
  const [list, writes] = [toolList(server, reload), writesRule(server, reload)];
  const [changes, history, log] = [approval(server, reload), timeline(), serverLog(server)];
  const mayShow = (/** @type {number} */ index) => {
    if (index === 2) log.load();
    return true;
  };
  const dialog = openDialog(
    { title: name, kind: "drawer", before: monogram(name) },
    h("div", { class: "overview" }, parts.badge, parts.facts, parts.action, more),
    parts.note,
    problem,
    history.bar,
    waiting.element,
    changes.element,
    tabs(
      "Detail",
      [
        ["Tools", h("div", { class: "stack" }, writes.element, list.element)],
        ["History", history.list],
        ["Log", log.element],
      ],
      mayShow,
    ),
  );
  dialog.querySelector("h2")?.after(parts.address);

  const stopListening = store.listen((event) => {
    const latest = store.statuses.get(name);
    if (!latest) return;
    const isChange = latest !== status || event?.server === name;
    status = latest;
    parts.draw(status);
    if (isChange) reload();
  });
  const ticking = setInterval(() => parts.draw(status), 1000);
  dialog.addEventListener("close", () => {
    stopListening();
    waiting.stop();
    clearInterval(ticking);
  });
  parts.draw(status);
  reload();
  return dialog;
}
