// Runs on the page at the end of a sign-in.

const CLOSING_OUTCOMES = ["connected", "signed-in", "declined"];

const outcome = document.querySelector("main")?.dataset.outcome ?? "";
window.opener?.postMessage({ type: "mcpkeep:sign-in", outcome }, location.origin);

// A provider can cut a popup off from its opener, but it still has no toolbar.
const isPopup = Boolean(window.opener) || !window.toolbar.visible;
if (isPopup && CLOSING_OUTCOMES.includes(outcome)) window.close();
