// One server's detail: its status, its tools and its history.

import { statusView } from "../servers/status-view.js";
import { describeFailure } from "../text.js";
import { openDialog } from "../ui/dialog.js";
import { h, monogram, setText } from "../ui/dom.js";
import { tabs } from "../ui/tabs.js";
import { approval } from "./approval.js";
import { timeline } from "./timeline.js";
import { toolList } from "./tools.js";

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
      const [{ tools, pending }, events] = await Promise.all([server.tools(), server.events()]);
      list.draw(tools, status);
      changes.draw(pending, status);
      history.draw(events, status);
      setText(problem, "");
    } catch (error) {
      setText(problem, describeFailure(error));
    }
  });
  const parts = statusView(store, status);
  const [list, changes, history] = [toolList(server, reload), approval(server, reload), timeline()];
  const dialog = openDialog(
    { title: name, kind: "drawer", before: monogram(name) },
    h("div", { class: "overview" }, parts.badge, parts.facts, parts.action),
    parts.note,
    problem,
    history.bar,
    changes.element,
    tabs("Detail", [
      ["Tools", list.element],
      ["History", history.list],
    ]),
  );
  dialog.querySelector("h2")?.after(parts.address);

  const stopListening = store.listen((event) => {
    const latest = store.statuses.get(name);
    if (!latest) return dialog.close();
    const isChange = latest !== status || event?.server === name;
    status = latest;
    parts.draw(status);
    if (isChange) reload();
  });
  const ticking = setInterval(() => parts.draw(status), 1000);
  dialog.addEventListener("close", () => {
    stopListening();
    clearInterval(ticking);
  });
  parts.draw(status);
  reload();
}

/**
 * Calls that come while `work` runs are merged into one more run, which they wait for.
 * @param {() => Promise<void>} work
 */
function oneAtATime(work) {
  let last = Promise.resolve();
  let isQueued = false;
  return () => {
    if (isQueued) return last;
    isQueued = true;
    last = last.then(() => {
      isQueued = false;
      return work();
    });
    return last;
  };
}
