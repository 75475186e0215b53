// Runs on the page that asks whether a host may use an agent.

import { tokenHeader } from "./service/login.js";

const TIMEOUT_MS = 30_000;
// Another site could open this page under the second half of a double click.
const ALLOW_DELAY_MS = 600;

const answers = /** @type {HTMLElement} */ (document.querySelector(".answers"));
const problem = /** @type {HTMLElement} */ (document.querySelector(".error"));
const allow = /** @type {HTMLButtonElement} */ (answers.querySelector("[value=allow]"));
let timer = 0;

function delayAllow() {
  allow.disabled = true;
  clearTimeout(timer);
  timer = setTimeout(() => allow.removeAttribute("disabled"), ALLOW_DELAY_MS);
}

/** @param {boolean} isAllowed */
async function send(isAllowed) {
  const response = await fetch("consent", {
    method: "POST",
    headers: { ...tokenHeader(), "Content-Type": "application/json" },
    body: JSON.stringify({ question: answers.dataset.question, allow: isAllowed }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { url, error } = await response.json();
  if (url) return location.replace(url);
  fail(`Nothing was shared: ${error.message}. Next: ${error.hint ?? "try again"}.`);
}

/** @param {string} text */
function fail(text) {
  problem.textContent = text;
  answers.inert = false;
}

for (const button of answers.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    answers.inert = true;
    send(button === allow).catch(() => fail("The service is not answering. Try again."));
  });
}
document.addEventListener("visibilitychange", delayAllow);
delayAllow();
