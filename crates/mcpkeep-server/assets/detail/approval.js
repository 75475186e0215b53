// Tools that changed since they were approved, and wait for a person to look.

import { counted, visible } from "../text.js";
import { button, fill, h, setText } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";

/** @import { Server } from "../service/api.js" */
/** @import { Pending, Status, ToolChange } from "../service/types.js" */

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

  const heading = h("h3", { tabindex: -1 });
  const differences = h("div", { class: "stack tight" });
  const approve = button(
    "Approve",
    () =>
      server.post("approve", { fingerprint: shown?.fingerprint }).catch(toastFailure).then(reload),
    "primary",
  );
  const buttons = h("div", { class: "buttons" }, approve);
  const forOperator = h("p", { class: "hint" }, "Only the operator can approve them.");
  const showLatest = () => {
    show(latest);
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
    differences,
    forOperator,
    buttons,
    outdated,
  );

  /** @param {Pending | undefined} pending */
  const show = (pending) => {
    shown = pending;
    const changes = pending?.changes ?? [];
    setText(
      heading,
      `${changes.length ? counted(changes.length, "change") : "Changes"} to approve`,
    );
    fill(differences, ...changes.map(difference));
  };
  const update = () => {
    const isCurrent = JSON.stringify(shown) === JSON.stringify(latest);
    element.hidden = !latest?.changes.length;
    outdated.hidden = isCurrent;
    approve.disabled = !isCurrent;
    buttons.hidden = isManaged;
    forOperator.hidden = !isManaged;
  };
  return {
    element,
    /**
     * @param {Pending} pending
     * @param {Status} status
     */
    draw(pending, { managed }) {
      latest = pending;
      isManaged = managed;
      const waits = pending.changes.length > 0;
      // The first difference is shown at once, and the last is cleared once nothing waits.
      if (shown ? !waits : waits) show(pending);
      update();
    },
  };
}

/**
 * Every member that differs is shown whole, since any of them can hold words for the model.
 * @param {ToolChange} change
 */
function difference({ name, before, after }) {
  const [was, is] = [members(before), members(after)];
  const keys = [...new Set([...was.keys(), ...is.keys()])];
  const lines = keys
    .filter((key) => key !== "name" && was.get(key) !== is.get(key))
    .flatMap((key) => [
      was.has(key) && h("del", {}, `${visible(key)}: ${was.get(key)}`),
      is.has(key) && h("ins", {}, `${visible(key)}: ${is.get(key)}`),
    ]);
  const kind = before ? (after ? "Changed" : "Gone") : "New";
  const title = h(
    "p",
    { class: "title" },
    h("code", {}, visible(name)),
    h("span", { class: "tag" }, kind),
  );
  return h("div", { class: "difference" }, title, ...lines);
}

/** @param {object | null} definition */
function members(definition) {
  const entries = Object.entries(definition ?? {});
  return new Map(entries.map(([key, value]) => [key, formatted(value)]));
}

/** @param {unknown} value */
function formatted(value) {
  return JSON.stringify(value, null, 2).split("\n").map(visible).join("\n");
}
