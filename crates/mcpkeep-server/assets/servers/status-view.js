// The elements that show a server's status, both in its row and in its detail.

import { ago, counted, problemText, span, stateText, statusText } from "../text.js";
import { button, fill, h, rescueFocus, setText } from "../ui/dom.js";
import { toastFailure } from "../ui/toast.js";
import { mainAction } from "./actions.js";
import { needsCredentials } from "./credentials.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

const WAITING = {
  open: "Finish signing in, in the window that opened.",
  blocked: "The sign-in window could not be opened.",
  // A popup also looks closed when the provider's opener policy has cut it off from this page.
  closed: "The sign-in is not finished yet.",
};

/**
 * @param {Store} store
 * @param {Status} status
 */
export function statusView(store, status) {
  const address = h("p", { class: "address" });
  const badge = h("span", { class: "badge" });
  const facts = h("p", { class: "facts" });
  const note = h("div", { class: "note" });
  const action = button("", () => mainAction(store, status)?.run(), "action");
  let shownKey = "";

  const drawNote = () => {
    const attempt = store.signIns.attemptOf(status.name);
    const key = JSON.stringify([attempt?.phase, attempt?.url, status.error, status.progress]);
    note.dataset.tone = attempt ? "busy" : stateText(status.state).tone;
    if (key === shownKey) return;
    shownKey = key;
    const hadFocus = note.contains(document.activeElement);
    if (attempt) {
      const link = { href: attempt.url, target: "_blank", rel: "noopener noreferrer" };
      const cancel = button(
        "Cancel",
        () => store.signIns.cancel(status.name).catch(toastFailure),
        "link",
      );
      const choices = h(
        "span",
        { class: "choices" },
        h("a", link, "Open the sign-in page"),
        cancel,
      );
      fill(note, h("p", {}, `${WAITING[attempt.phase]} `, choices));
    } else if (status.error?.code === "sign_in_required") {
      // The badge and the Connect button already say this.
      fill(note);
    } else if (status.error) {
      const { plain, details } = problemText(status.error);
      // Why OAuth cannot start is long, and the dialog behind Connect has it.
      const more = !needsCredentials(status.error) && details;
      fill(note, h("p", {}, plain), more && h("p", { class: "details" }, more));
    } else {
      fill(note, status.progress && h("p", { class: "details" }, status.progress));
    }
    if (hadFocus) rescueFocus(action);
  };

  /** @param {Status} latest */
  const draw = (latest) => {
    status = latest;
    const { label, tone } = statusText(status);
    setText(badge, label);
    badge.dataset.tone = tone;
    address.title = status.url ?? status.command ?? "";
    setText(
      address,
      status.url?.replace(/^https:\/\//, "") ?? `Runs ${status.command ?? "locally"}`,
    );
    setText(facts, factsOf(status));
    const main = mainAction(store, status);
    action.hidden = !main;
    action.classList.toggle("primary", main?.label === "Connect");
    setText(action, main?.label ?? "");
    drawNote();
  };
  return { address, badge, facts, action, note, draw };
}

/** @param {Status} status */
function factsOf({ state, tool_count, withheld, checked_at, retry_at }) {
  const untilRetry = retry_at ? Date.parse(retry_at) - Date.now() : 0;
  const facts = [
    (tool_count > 0 || state === "ready") && counted(tool_count, "tool"),
    withheld.length > 0 && `${withheld.length} held back`,
    checked_at && state !== "disabled" && `checked ${ago(checked_at)}`,
    untilRetry >= 1000 && `next in ${span(untilRetry)}`,
  ];
  return facts.filter(Boolean).join(" · ");
}
