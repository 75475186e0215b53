// Adding a server, by its URL or from the catalog.

import { openDialog } from "../ui/dialog.js";
import { FieldError, field, form, textInput } from "../ui/form.js";
import { toastFailure } from "../ui/toast.js";
import { catalog } from "./catalog.js";
import { duplicateWarning, freeName, mention, parseTypedUrl, serverNamed } from "./identity.js";

/** @import { Store } from "../service/store.js" */

const THIS_MACHINE = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const GENERIC_LABELS = ["mcp", "api", "www", "server"];
const MAX_SUGGESTION_CHARS = 28;

/** @param {Store} store */
export function openAdd(store) {
  const example = "https://mcp.example.com/mcp";
  const url = textInput("url", { inputmode: "url", placeholder: example, autofocus: true });
  const name = textInput("name", { placeholder: "example" });
  url.addEventListener("input", () => {
    name.placeholder = url.value ? suggestName(url.value, store) : "example";
  });

  /**
   * The dialog closes once the row is there, which then shows how connecting goes.
   * @param {string} name
   * @param {object} spec
   */
  const add = async (name, spec) => {
    const known = new Set(store.statuses.keys());
    const stopListening = store.listen(() => {
      const added = [...store.statuses.keys()].find((other) => !known.has(other));
      if (added) reveal(added);
    });
    /** @param {string} added */
    const reveal = (added) => {
      stopListening();
      if (!dialog.open) return;
      dialog.close();
      const row = document.querySelector(`.server[aria-label="${CSS.escape(added)}"]`);
      row?.querySelector("button")?.focus();
    };
    try {
      reveal((await store.server(name).add(spec)).name);
    } catch (error) {
      stopListening();
      if (dialog.open) throw error;
      toastFailure(error);
    }
  };
  const warnOfDuplicate = duplicateWarning(store, "Add");
  // The API normalizes the URL and the name, and says which of them it cannot use.
  const run = async () => {
    if (!url.value.trim()) throw new FieldError("url", "Enter the server's URL.");
    const chosen = name.value.trim() || suggestName(url.value, store);
    if (!/[a-z\d]/i.test(chosen)) throw new FieldError("name", "Use letters, digits and hyphens.");
    // The API would take the same name and URL as a request to switch that server on.
    const namesake = serverNamed(store, chosen);
    if (namesake)
      throw new FieldError("name", `There is already a server named ${mention(namesake)}.`);
    warnOfDuplicate(url.value);
    await add(chosen, { url: url.value });
  };
  const byUrl = form({ submit: "Add", run }, field("URL", url), field("Name", name));
  byUrl.className = "add-by-url";
  const lead = "If it needs a sign-in, you do that next.";
  const dialog = openDialog(
    { title: "Add a server", lead, kind: "wide" },
    byUrl,
    catalog(store, ({ id }) => add(freeName(store, id), { catalog: id })),
  );
}

/**
 * A free name, from the URL's host.
 * @param {string} typed
 * @param {Store} store
 */
function suggestName(typed, store) {
  const host = parseTypedUrl(typed)?.hostname ?? "";
  const label = host.split(".").find((label) => !GENERIC_LABELS.includes(label)) ?? "";
  const word = /^[a-z][a-z\d]*(-[a-z\d]+)*/.exec(label.slice(0, MAX_SUGGESTION_CHARS))?.[0];
  return freeName(store, THIS_MACHINE.test(host) ? "local" : (word ?? "server"));
}
