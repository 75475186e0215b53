// Correcting a server's URL, name and headers, and clearing its OAuth client.

import { currentPlace, goTo } from "../service/address.js";
import { openDialog } from "../ui/dialog.js";
import { button, h, iconButton, newId } from "../ui/dom.js";
import { FieldError, field, form, textInput } from "../ui/form.js";
import { clientInUse } from "./credentials.js";
import { duplicateWarning, HIDDEN } from "./identity.js";

/** @import { Store } from "../service/store.js" */
/** @import { Status } from "../service/types.js" */

/**
 * @param {Store} store
 * @param {Status} status
 */
export async function openEdit(store, status) {
  const [server, warnOfDuplicate] = [store.server(status.name), duplicateWarning(store, "Save")];
  const settings = await server.settings();
  const [url, name] = [textInput("url", { inputmode: "url" }), textInput("name")];
  [url.value, name.value] = [status.url ?? "", status.name];
  const headers = headerFields(settings.headers);
  const run = async () => {
    const isMoved = url.value.trim() !== (status.url ?? "");
    if (isMoved && url.value.includes(HIDDEN)) {
      throw new FieldError(
        "url",
        `Part of the stored URL is hidden. Type it in place of ${HIDDEN}.`,
      );
    }
    if (isMoved) warnOfDuplicate(url.value, status.name);
    const isInDetail = currentPlace().server === status.name;
    const saved = await server.patch({
      url: isMoved ? url.value : undefined,
      name: name.value,
      headers: headers.read(),
    });
    dialog.close();
    if (isInDetail && saved.name !== status.name) showRenamed(store, status.name, saved.name);
  };
  const isRemote = status.url !== null;
  const fields = form(
    { submit: "Save", run, beside: button("Cancel", () => dialog.close()) },
    isRemote &&
      field("URL", url, status.signed_in ? "Changing it signs you out of this server." : ""),
    field("Name", name, "Hosts see its tools under this name."),
    isRemote && headers.element,
  );
  const applied = "A host or a file attached this server. Change its URL, name and headers there.";
  const dialog = openDialog(
    { title: `Edit ${status.name}` },
    status.source === "applied" ? h("p", { class: "muted" }, applied) : fields,
    isRemote &&
      h(
        "section",
        { class: "divided stack tight" },
        h("h3", {}, "Client ID"),
        clientInUse(server, status),
      ),
  );
}

/**
 * A server's detail closes when its old name goes, so it is opened again under the new one.
 * @param {Store} store
 * @param {string} old
 * @param {string} name
 */
function showRenamed(store, old, name) {
  const show = () => {
    if (store.statuses.has(old) || !store.statuses.has(name)) return;
    stopListening();
    goTo({ server: name });
  };
  const stopListening = store.listen(show);
  show();
}

/**
 * A stored value never reaches the page, so its field starts empty, and leaving it so keeps it.
 * @param {string[]} stored
 */
function headerFields(stored) {
  /** @type {Set<{name: HTMLInputElement, value: HTMLInputElement}>} */
  const rows = new Set();
  const list = h("div", { class: "stack tight" });
  /** @param {string} known */
  const addRow = (known) => {
    const name = textInput(newId(), {
      "aria-label": "Header name",
      placeholder: "Name",
      readonly: Boolean(known),
    });
    const value = textInput(newId(), {
      type: "password",
      "aria-label": known ? `Value of ${known}` : "Header value",
      placeholder: known ? "Unchanged" : "Value",
    });
    name.value = known;
    const row = { name, value };
    const remove = iconButton(`Remove ${known || "this header"}`, "close", () => {
      rows.delete(row);
      element.remove();
      add.focus();
    });
    const element = h(
      "div",
      { class: "header-row" },
      name,
      value,
      remove,
      h("p", { class: "error", role: "alert" }),
    );
    rows.add(row);
    list.append(element);
    return name;
  };
  const add = button("Add header", () => addRow("").focus(), "small", "plus");
  stored.forEach(addRow);
  return {
    element: h(
      "fieldset",
      { class: "stack tight plain" },
      h("legend", {}, "Headers"),
      list,
      h("div", {}, add),
    ),
    /** The headers to set, and as null, those to remove. */
    read() {
      /** @type {Map<string, string | null>} */
      const changes = new Map(stored.map((name) => [name, null]));
      for (const { name, value } of rows) {
        const [key, text] = [name.value.trim(), value.value.trim()];
        if (key && text) changes.set(key, text);
        else if (name.readOnly) changes.delete(key);
        else if (key || text)
          throw new FieldError((key ? value : name).name, "A header needs a name and a value.");
      }
      return Object.fromEntries(changes);
    },
  };
}
