// The searchable catalog, in which one click adds a server.

import { searchCatalog } from "../service/api.js";
import { describeFailure } from "../text.js";
import { button, fill, h, monogram } from "../ui/dom.js";
import { searchBox } from "../ui/form.js";
import { toastFailure } from "../ui/toast.js";
import { isPartlyHidden, serverAt } from "./identity.js";

/** @import { Store } from "../service/store.js" */
/** @import { CatalogEntry } from "../service/types.js" */

const TYPING_PAUSE_MS = 150;

/**
 * @param {Store} store
 * @param {(entry: CatalogEntry) => Promise<void>} add
 */
export function catalog(store, add) {
  const query = searchBox("Search the catalog");
  const list = h("ul", { class: "entries", "aria-label": "Catalog" });
  const message = h("p", { class: "nothing", role: "status" });

  /** @param {CatalogEntry} entry */
  const item = (entry) => {
    const choose = button("Add", () => add(entry).catch(toastFailure), "small");
    choose.ariaLabel = `Add ${entry.title}`;
    const twin = serverAt(store, entry.url);
    const isAdded =
      twin && (twin.name === entry.id || !(isPartlyHidden(twin) || entry.url.includes("?")));
    const caution = "From a public registry. Check its address before you sign in.";
    return h(
      "li",
      {},
      monogram(entry.id),
      h(
        "div",
        {},
        h(
          "p",
          { class: "title" },
          h("strong", {}, entry.title),
          !entry.vetted && h("span", { class: "tag", title: caution }, "Unvetted"),
          h("span", { class: "address" }, URL.parse(entry.url)?.host),
        ),
        h("p", { class: "hint" }, entry.description),
      ),
      isAdded ? h("span", { class: "hint added" }, "Added") : choose,
    );
  };
  const search = async () => {
    const asked = query.value;
    const found = await searchCatalog(asked.trim()).catch(describeFailure);
    if (asked !== query.value) return;
    const entries = typeof found === "string" ? [] : found;
    const none = asked.trim()
      ? "Nothing matches. Add it by its URL, above."
      : "The catalog is empty.";
    fill(list, ...entries.map(item));
    message.textContent = typeof found === "string" ? found : entries.length ? "" : none;
  };
  let pause = 0;
  query.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(search, TYPING_PAUSE_MS);
  });
  search();
  return h(
    "section",
    { class: "catalog divided stack tight" },
    h("h3", {}, "Or pick one"),
    query,
    h("div", { class: "results" }, list, message),
  );
}
