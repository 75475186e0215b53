// Runs on the page at the end of a sign-in.

import { reportOutcome } from "./service/popup.js";

const CLOSING_OUTCOMES = ["connected", "signed-in", "declined"];
const RELOAD_MS = 3000;
/** About as long as a sign-in lasts. */
const MAX_RELOADS = 200;

const reloads = history.state?.reloads ?? 0;
const shown = document.querySelector("main")?.dataset.outcome ?? "";
// The service goes on trying after a provider's outage, and may finish between two reloads.
const outcome = shown === "used" && reloads > 0 ? "signed-in" : shown;
if (outcome === "pending" && reloads < MAX_RELOADS) {
  history.replaceState({ reloads: reloads + 1 }, "");
  setTimeout(() => location.reload(), RELOAD_MS);
}
// A platform may open the link in a popup of its own.
const isPopup = reportOutcome(outcome) || Boolean(window.opener) || !window.toolbar.visible;
if (isPopup && CLOSING_OUTCOMES.includes(outcome)) window.close();
