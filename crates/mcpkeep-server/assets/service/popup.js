// The popup in which a person signs in, and how its last page reports back.
//
// A provider's page could use `window.opener` to send this tab to a look-alike of it, so the popup
// has no opener. It carries an id in its session storage instead, and reports on a channel that only
// this origin can hear.

const CHANNEL = "mcpkeep-sign-in";
const ID_KEY = "mcpkeep-popup";
const SIZE = { width: 520, height: 720 };

/**
 * An empty popup, or null if the browser blocks it. Call it within a click.
 * @param {string} id Comes back in its report.
 */
export function openPopup(id) {
  const { width, height } = SIZE;
  const left = Math.round(screenX + (outerWidth - width) / 2);
  const top = Math.round(screenY + (outerHeight - height) / 3);
  const popup = open("", "_blank", `popup,width=${width},height=${height},left=${left},top=${top}`);
  if (popup) {
    popup.opener = null;
    popup.sessionStorage.setItem(ID_KEY, id);
    const { documentElement, body } = popup.document;
    documentElement.style.colorScheme = "light dark";
    body.style.cssText = "margin-top: 40vh; text-align: center; font: 15px system-ui; color: gray";
    body.textContent = "Opening the sign-in page…";
  }
  return popup;
}

/**
 * Tells the page how the sign-in ended. False if this window is no popup of ours.
 * @param {string} outcome
 */
export function reportOutcome(outcome) {
  const id = sessionStorage.getItem(ID_KEY);
  if (id !== null) new BroadcastChannel(CHANNEL).postMessage({ id, outcome });
  return id !== null;
}

/** @param {(report: {id: string, outcome: string}) => void} listener */
export function onOutcome(listener) {
  new BroadcastChannel(CHANNEL).addEventListener("message", ({ data }) => listener(data));
}
