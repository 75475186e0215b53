// Connecting when OAuth cannot start: with a token, or a client that the person registers.

import { describeFailure, problemText } from "../text.js";
import { openDialog } from "../ui/dialog.js";
import { button, code, disclosure, fill, h, rescueFocus } from "../ui/dom.js";
import { FieldError, field, form, textInput } from "../ui/form.js";
import { tabs } from "../ui/tabs.js";
import { toastFailure } from "../ui/toast.js";

/** @import { Server } from "../service/api.js" */
/** @import { Store } from "../service/store.js" */
/** @import { Problem, Status } from "../service/types.js" */
/** @import { SignIns } from "./sign-ins.js" */

const CLIENT_WOULD_HELP = ["client_required", "registration_refused"];
const OAUTH_CANNOT_START = [...CLIENT_WOULD_HELP, "oauth_unavailable", "unsafe_metadata"];

/** @param {Problem | null} problem */
export function needsCredentials(problem) {
  return problem !== null && OAUTH_CANNOT_START.includes(problem.code);
}

/**
 * Whether to offer the form for a client ID. One that was given may be mistyped, so the form is
 * offered again, unless a new client would end a sign-in that works.
 * @param {Status} status
 */
export function mayGiveClient({ managed, signed_in, state }) {
  return !managed && (!signed_in || state === "needs_auth");
}

/**
 * @param {Store} store
 * @param {Status} status
 * @param {Problem} [reason] Why OAuth cannot start.
 */
export function openCredentials(store, status, reason) {
  const { name } = status;
  const server = store.server(name);
  const done = () => dialog.close();
  const token = tokenForm(server, done);
  const why = reason && problemText(reason);
  const takesClient = mayGiveClient(status) && (!reason || CLIENT_WOULD_HELP.includes(reason.code));
  const dialog = openDialog(
    { title: `Connect ${name}` },
    why &&
      h(
        "div",
        { class: "note", "data-tone": "warn" },
        h("p", {}, why.plain),
        why.details &&
          disclosure("Details", h("p", { class: "details", tabindex: 0 }, why.details)),
      ),
    takesClient
      ? tabs("Way to connect", [
          ["Use a token", token],
          [
            "Use a client ID",
            h(
              "div",
              { class: "stack" },
              clientInUse(server, status),
              clientForm(server, store.signIns, store.info.redirect_uri, done),
            ),
          ],
        ])
      : token,
  );
}

/**
 * Says which client ID the server signs in with, and offers to clear it.
 * @param {Server} server
 * @param {Status} status
 */
export function clientInUse(server, { signed_in }) {
  const element = h("p", { class: "hint", tabindex: -1 }, "Loading…");
  const label = signed_in ? "Clear and sign out" : "Clear";
  const clear = async () => {
    await server.clearClient().catch(toastFailure).then(load);
    rescueFocus(element);
  };
  const load = () =>
    server.settings().then(
      ({ client_id }) =>
        client_id === null
          ? fill(element, "No client ID has been given.")
          : fill(element, "In use: ", h("code", {}, client_id), " ", button(label, clear, "small")),
      (error) => fill(element, describeFailure(error)),
    );
  load();
  return element;
}

/**
 * @param {Server} server
 * @param {() => void} done
 */
function tokenForm(server, done) {
  const token = textInput("token", { type: "password", autofocus: true });
  const run = async () => {
    if (!token.value.trim()) throw new FieldError("token", "Paste a token first.");
    const { state, error } = await server.post("token", { token: token.value });
    if (state === "needs_auth" || error?.code === "forbidden") {
      throw new FieldError("token", "The server rejected this token. Check it, and try again.");
    }
    done();
  };
  const hint =
    "An API key or personal access token. It is stored encrypted, and sent only to this server.";
  return form({ submit: "Save and connect", run }, field("Token", token, hint));
}

/**
 * @param {Server} server
 * @param {SignIns} signIns
 * @param {string} redirectUri
 * @param {() => void} done
 */
function clientForm(server, signIns, redirectUri, done) {
  const id = textInput("client_id");
  const secret = textInput("client_secret", { type: "password" });
  const run = async () => {
    const client = { client_id: id.value.trim(), client_secret: secret.value.trim() || undefined };
    if (!client.client_id) throw new FieldError("client_id", "Enter the client's ID.");
    await signIns.begin(server.name, true, async () => {
      await server.post("client", client);
      return server.post("login");
    });
    done();
  };
  const how = "Create an OAuth app with the provider, and give it this redirect URI.";
  return form(
    { submit: "Save and sign in", run },
    h(
      "div",
      { class: "stack tight" },
      h("p", { class: "hint" }, how),
      code(redirectUri, "redirect URI"),
    ),
    field("Client ID", id),
    field("Client secret", secret, "Only if the provider gave you one."),
  );
}
