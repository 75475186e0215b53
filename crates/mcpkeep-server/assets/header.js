// The bar at the top: the agent switcher, "Use it" and logging out.

import { listAgents } from "./service/api.js";
import { logOut } from "./service/login.js";
import { button, h, iconButton, newId } from "./ui/dom.js";
import { toastFailure } from "./ui/toast.js";
import { openUseIt } from "./use-it.js";

/** @import { Store } from "./service/store.js" */

const LOOK_FOR_AGENTS_MS = 5000;

/**
 * The agent that the address names, or else the likeliest one.
 * @param {string[]} agents
 */
export function chooseAgent(agents) {
  const named = new URLSearchParams(location.hash.slice(1)).get("agent");
  return named || (agents.includes("default") ? "default" : (agents[0] ?? "default"));
}

/**
 * @param {Store} store
 * @param {string[]} agents
 */
export function header(store, agents) {
  const logo = h("img", { src: "assets/logo.svg", alt: "", width: 26, height: 26 });
  const { tenant } = store.info;
  return h(
    "header",
    { class: "top" },
    h("span", { class: "brand" }, logo, h("span", {}, "mcpkeep")),
    tenant !== "default" && h("span", { class: "tenant", title: tenant }, tenant),
    agentSwitcher(store.agent, agents),
    h("span", { class: "spacer" }),
    button("Use it", () => openUseIt(store), "", "plug"),
    iconButton("Log out of this page", "leave", () => logOut().catch(toastFailure)),
  );
}

/**
 * @param {string} current
 * @param {string[]} first
 */
function agentSwitcher(current, first) {
  const select = h("select", { id: newId() });
  const element = h("span", { class: "agent" }, h("label", { for: select.id }, "Agent"), select);
  select.addEventListener("change", () => {
    location.hash = new URLSearchParams({ agent: select.value }).toString();
  });
  let shown = "";
  /** @param {string[]} agents */
  const show = (agents) => {
    const names = [...new Set([...agents, current])].sort();
    if (shown === JSON.stringify(names)) return;
    shown = JSON.stringify(names);
    select.replaceChildren(...names.map((name) => h("option", { value: name }, name)));
    select.value = current;
    element.hidden = names.length < 2;
  };
  // The event stream covers one agent, so the list of agents is polled. If this fails, the stream
  // fails too, and the page reports that.
  const lookAgain = async () => {
    if (!document.hidden) await listAgents().then(show, () => {});
    setTimeout(lookAgain, LOOK_FOR_AGENTS_MS);
  };
  show(first);
  setTimeout(lookAgain, LOOK_FOR_AGENTS_MS);
  return element;
}
