// Runs on the page at the end of a sign-in.

import { reportOutcome } from "./service/popup.js";

const CLOSING_OUTCOMES = ["connected", "signed-in", "declined"];

const outcome = document.querySelector("main")?.dataset.outcome ?? "";
// A platform may open the link in a popup of its own.
const isPopup = reportOutcome(outcome) || Boolean(window.opener) || !window.toolbar.visible;
if (isPopup && CLOSING_OUTCOMES.includes(outcome)) window.close();
