// The bar at the top: the views, the agent switcher, "Use it" and logging out.

import { openUseIt } from "./hosts/use-it.js";
import { PRODUCT } from "./product.js";
import { addressOf, goTo } from "./service/address.js";
import { logOut } from "./service/login.js";
import { button, h, iconButton, newId } from "./ui/dom.js";
import { setOptions } from "./ui/form.js";
import { toastFailure } from "./ui/toast.js";

/** @import { Store } from "./service/store.js" */

/**
 * @param {Store} store
 * @param {{id: string, title: string}[]} views
 */
export function header(store, views) {
  const logo = h("img", { src: "assets/logo.svg", alt: "", height: 26 });
  const { tenant } = store.info;
  const links = views.map(({ id, title }) => {
    const link = h("a", {}, title);
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (!link.ariaCurrent) goTo({ view: id });
    });
    return { id, link };
  });
  return {
    element: h(
      "header",
      { class: "top" },
      h("span", { class: "brand" }, logo, h("span", {}, PRODUCT)),
      h("nav", {}, ...links.map(({ link }) => link)),
      h("span", { class: "tenant", title: tenant }, tenant !== "default" && tenant),
      agentSwitcher(store),
      button("Use it", () => openUseIt(store), "", "plug"),
      iconButton("Log out of this page", "leave", () => logOut().catch(toastFailure)),
    ),
    /** @param {string | undefined} current */
    draw(current) {
      for (const { id, link } of links) {
        link.href = addressOf({ view: id, server: undefined });
        link.ariaCurrent = id === current ? "page" : null;
      }
    },
  };
}

/** @param {Store} store */
function agentSwitcher(store) {
  const select = h("select", { id: newId() });
  const element = h("span", { class: "agent" }, h("label", { for: select.id }, "Agent"), select);
  select.addEventListener("change", () => goTo({ agent: select.value }));
  let chosen = "";
  store.listen(() => {
    const names = [...new Set([...store.agents, store.agent])].sort();
    setOptions(
      select,
      names.map((name) => [name, name]),
    );
    // Setting it each time would undo a choice that is being made.
    if (chosen !== store.agent) select.value = chosen = store.agent;
    element.hidden = names.length < 2;
  });
  return element;
}
