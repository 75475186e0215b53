// Where a server stands, in the parts that both its row and its detail show.

import { button, fill, h, setText } from "../ui/dom.js";
import { ago, counted, faultWords, span, stateWords } from "../words.js";
import { mainAction } from "./actions.js";
import { needsCredentials } from "./credentials.js";

/** @import { Board } from "../service/board.js" */
/** @import { Status } from "../service/shapes.js" */
/** @import { SignIns } from "./sign-ins.js" */

const WAITING = {
  open: "Finish signing in, in the window that opened.",
  blocked: "The sign-in window could not be opened.",
  // A window that its provider has cut off from us looks closed too.
  closed: "The sign-in is not finished yet.",
};

/**
 * @param {Board} board
 * @param {SignIns} signIns
 * @param {Status} status
 */
export function standing(board, signIns, status) {
  const address = h("p", { class: "address" });
  const badge = h("span", { class: "badge" });
  const facts = h("p", { class: "facts" });
  const note = h("div", { class: "note" });
  const action = button("", () => mainAction(board, signIns, status)?.run(), "action");
  let noted = "";

  const drawNote = () => {
    const attempt = signIns.attemptOf(status.name);
    const gist = JSON.stringify([attempt?.phase, attempt?.url, status.error, status.progress]);
    note.dataset.tone = attempt ? "busy" : stateWords(status.state).tone;
    if (gist === noted) return;
    noted = gist;
    if (attempt) {
      const link = { href: attempt.url, target: "_blank", rel: "noopener noreferrer" };
      const cancel = button("Cancel", () => signIns.cancel(status.name), "link");
      const choices = h(
        "span",
        { class: "choices" },
        h("a", link, "Open the sign-in page"),
        cancel,
      );
      fill(note, h("p", {}, `${WAITING[attempt.phase]} `, choices));
    } else if (status.error?.code === "sign_in_required") {
      // The badge and the button have said it.
      fill(note);
    } else if (status.error) {
      const { plain, particulars } = faultWords(status.error);
      // Why OAuth cannot start is long, and the dialog behind Connect has it.
      const more = !needsCredentials(status.error) && particulars;
      fill(note, h("p", {}, plain), more && h("p", { class: "particulars" }, more));
    } else {
      fill(note, status.progress && h("p", { class: "particulars" }, status.progress));
    }
  };

  /** @param {Status} latest */
  const draw = (latest) => {
    status = latest;
    const { label, tone } = stateWords(status.state);
    setText(badge, label);
    badge.dataset.tone = tone;
    address.title = status.url ?? status.command ?? "";
    setText(
      address,
      status.url?.replace(/^https:\/\//, "") ?? `Runs ${status.command ?? "locally"}`,
    );
    setText(facts, factsOf(status));
    const main = mainAction(board, signIns, status);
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
