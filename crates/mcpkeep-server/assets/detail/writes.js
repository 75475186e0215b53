// The choice of what happens when a tool that may write is called.

import { h, setText } from "../ui/dom.js";
import { field, setOptions } from "../ui/form.js";
import { toastFailure } from "../ui/toast.js";

/** @import { Server } from "../service/api.js" */
/** @import { Settings, Status } from "../service/types.js" */

/**
 * @param {Server} server
 * @param {() => Promise<void>} reload
 */
export function writesRule(server, reload) {
  const select = h("select");
  setOptions(select, [
    ["allow", "Run without asking"],
    ["ask", "Ask me first"],
    ["deny", "Never run (read-only)"],
  ]);
  // Choices are stored in order, and what was read before the last is stored is not shown.
  let [saving, unsaved] = [Promise.resolve(), 0];
  select.addEventListener("change", () => {
    const writes = select.value;
    unsaved += 1;
    saving = saving.then(async () => {
      await server.patch({ writes }).catch(toastFailure);
      unsaved -= 1;
      await reload();
    });
  });
  const hint = h("span");
  const element = field("Tools that may write", select, hint);
  element.hidden = true;
  return {
    element,
    /**
     * @param {Settings} settings
     * @param {Status} status
     */
    draw({ writes, least_writes }, { managed }) {
      if (!unsaved) select.value = writes;
      const least = [...select.options].findIndex(({ value }) => value === least_writes);
      for (const option of select.options) option.disabled = option.index < least;
      select.disabled = managed;
      element.hidden = false;
      const limit = managed
        ? "The operator sets this."
        : least > 0 && "It was set up with a rule that you can only tighten.";
      setText(hint, limit || "That is every tool that the server does not mark as read-only.");
    },
  };
}
