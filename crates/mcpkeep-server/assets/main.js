// The Connect page. `service/` talks to mcpkeep, `ui/` has the parts to draw with, and the other
// folders draw what they are named after.

import { showApp } from "./app.js";
import { PRODUCT } from "./product.js";
import { ApiError, listAgents, readInfo } from "./service/api.js";
import {
  hasLinkInAddress,
  hasLoginUrl,
  hasToken,
  onLoginEnded,
  redeemLink,
} from "./service/login.js";
import { Store } from "./service/store.js";
import { describeFailure } from "./text.js";
import { button, h } from "./ui/dom.js";

/**
 * @param {string} title
 * @param {...import("./ui/dom.js").Child} body
 */
function showCard(title, ...body) {
  const logo = h(
    "div",
    { class: "brand" },
    h("img", { src: "assets/logo.svg", alt: "", height: 32 }),
    h("span", {}, PRODUCT),
  );
  document.body.replaceChildren(h("main", { class: "lone" }, logo, h("h1", {}, title), ...body));
}

/** @param {boolean} wasRefused Whether the browser came with a link that was no good. */
async function askForLogin(wasRefused) {
  const refused = wasRefused && "This link was used, or has expired";
  if (await hasLoginUrl()) {
    return showCard(
      refused || "Log in through your application",
      h("p", {}, "The application that sent you here decides who may use this page."),
      h("p", {}, "If you came to sign in to a server, go back there to carry on."),
      h("a", { href: "connect" }, "Log in to this page"),
    );
  }
  showCard(
    refused || "Log in with a link",
    h("p", {}, `This page opens with a one-time link. Whoever runs ${PRODUCT} can make a new one.`),
  );
}

async function start() {
  const wasRefused = hasLinkInAddress() && !(await redeemLink());
  if (!hasToken()) return askForLogin(wasRefused);
  try {
    const [info, agents] = await Promise.all([readInfo(), listAgents()]);
    showApp(new Store(info, agents));
    onLoginEnded(() => location.reload());
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401)) throw error;
    await askForLogin(wasRefused);
  }
}

// A new link changes only the fragment.
addEventListener("hashchange", () => hasLinkInAddress() && location.reload());

start().catch((error) =>
  showCard(
    "The page could not be loaded",
    h("p", {}, describeFailure(error)),
    button("Try again", () => location.reload(), "primary"),
  ),
);
