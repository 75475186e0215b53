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
  const element = field("Tools that may write", select);
  element.hidden = true;
  return {
    element,
    /**
     * @param {Settings} settings
     * @param {Status} status
     */
    draw({ writes }, { managed, source }) {
      if (!unsaved) select.value = writes;
      element.hidden = false;
      select.disabled = managed || source === "applied";
      const owner = managed ? "The operator" : "The host or file that attached this server";
      const usual = "That is every tool that the server does not mark as read-only.";
      if (element.lastElementChild)
        setText(element.lastElementChild, select.disabled ? `${owner} sets this.` : usual);
    },
  };
}
