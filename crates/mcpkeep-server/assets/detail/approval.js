// Tools that changed since they were approved, and wait for a person to look.

import { counted, visible } from "../text.js";
import { arrange, button, h, keptById, rescueFocus, setText } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";
import { differences } from "./difference.js";

/** @import { Server } from "../service/api.js" */
/** @import { Pending, Status, Tool, ToolChange } from "../service/types.js" */

/**
 * Shows the changes to approve. Newer changes replace those shown only when the person asks, since
 * a server could otherwise change its tools between the reading and the click.
 * @param {Server} server
 * @param {() => Promise<void>} reload
 */
export function approval(server, reload) {
  /** @type {Pending | undefined} */
  let shown;
  /** @type {Pending | undefined} */
  let latest;
  let isManaged = false;

  /** @param {Promise<unknown>} request */
  const settle = async (request) => {
    await request.catch(toastFailure).then(reload);
    const next = element.hidden ? element.closest("dialog")?.querySelector("h2") : heading;
    if (next) rescueFocus(next);
  };
  /** @param {ToolChange[]} changes */
  const approve = (changes) => {
    const tools = changes.map(({ name }) => name);
    return settle(server.post("approve", { fingerprint: shown?.fingerprint, tools }));
  };
  const cards = keptById((/** @type {ToolChange & {id: string}} */ change) =>
    changeCard(
      change,
      () => approve([change]),
      () => settle(server.switchTool(change.name, false)),
    ),
  );
  const heading = h("h3", { tabindex: -1 });
  const list = h("div", { class: "stack tight" });
  const approveAll = h(
    "div",
    { class: "buttons" },
    button("Approve all", () => approve(shown?.changes ?? []), "primary"),
  );
  const choices = h("fieldset", { class: "stack tight plain" }, list, approveAll);
  const forOperator = h("p", { class: "hint" }, "Only the operator can approve them.");
  const showLatest = () => {
    shown = latest;
    update();
    heading.focus();
  };
  // It comes last, so that nothing moves when it appears.
  const outdated = h(
    "p",
    { class: "note", "data-tone": "warn", role: "alert" },
    "The server has changed its tools again. ",
    button("Show the new difference", showLatest, "link"),
  );
  const element = h(
    "section",
    { class: "approval stack tight", hidden: true },
    heading,
    h("p", { class: "hint" }, "New and changed tools are held back from hosts until then."),
    choices,
    forOperator,
    outdated,
  );

  const update = () => {
    const changes = shown?.changes ?? [];
    const isCurrent = shown?.fingerprint === latest?.fingerprint;
    setText(
      heading,
      `${changes.length ? counted(changes.length, "change") : "Changes"} to approve`,
    );
    arrange(list, cards(changes.map((change) => ({ ...change, id: JSON.stringify(change) }))));
    element.hidden = !latest?.changes.length;
    outdated.hidden = isCurrent;
    choices.disabled = !isCurrent || isManaged;
    approveAll.hidden = changes.length < 2;
    forOperator.hidden = !isManaged;
  };
  return {
    element,
    /**
     * @param {Pending} pending
     * @param {Tool[]} tools
     * @param {Status} status
     */
    draw({ changes, fingerprint }, tools, { managed }) {
      const off = new Set(
        tools.filter((tool) => tool.availability === "switched_off").map(({ name }) => name),
      );
      latest = { changes: changes.filter(({ name }) => !off.has(name)), fingerprint };
      isManaged = managed;
      const waits = latest.changes.length > 0;
      // The first difference is shown at once, and the last is cleared once nothing waits.
      if (shown ? !waits || shown.fingerprint === fingerprint : waits) shown = latest;
      update();
    },
  };
}

/**
 * @param {ToolChange} change
 * @param {() => Promise<void>} approve
 * @param {() => Promise<void>} leaveOff
 */
function changeCard({ name, before, after }, approve, leaveOff) {
  const [was, is] = [before, after].map((json) => (json === "null" ? "" : json));
  const title = h(
    "p",
    { class: "title" },
    h("code", {}, visible(name)),
    h("span", { class: "tag" }, was ? (is ? "Changed" : "Gone") : "New"),
    h("span", { class: "spacer" }),
    is && button("Leave off", leaveOff, "small"),
    button("Approve", approve, "small"),
  );
  const group = { class: "difference", role: "group", "aria-label": visible(name) };
  return h("div", group, title, ...differences(was ?? "", is ?? ""));
}
