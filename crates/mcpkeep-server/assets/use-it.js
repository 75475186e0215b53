// Makes a key, and shows what to paste into a host.

import { createKey } from "./service/api.js";
import { openDialog } from "./ui/dialog.js";
import { button, code, fill, h } from "./ui/dom.js";
import { form } from "./ui/form.js";
import { tabs } from "./ui/tabs.js";

/** @import { Store } from "./service/store.js" */

/** @param {Store} store */
export function openUseIt(store) {
  const url = `${store.info.url}/mcp`;
  const body = h("div", { class: "stack" });
  const create = async () => {
    const { id, key } = await createKey(store.agent);
    const done = button("Done", () => dialog.close(), "primary");
    fill(
      body,
      h("p", { class: "note", "data-tone": "warn" }, "Copy it now. The key is not shown again."),
      tabs("Host", hostSettings(url, key)),
      h("p", { class: "hint" }, "Keep its id, in case it has to be revoked: ", h("code", {}, id)),
      h("div", { class: "buttons" }, done),
    );
    body.querySelector("button")?.focus();
  };
  const scope = h(
    "p",
    { class: "hint" },
    "The host needs a key. It can call the tools of the agent ",
    h("strong", {}, store.agent),
    ", and never sees your sign-ins.",
  );
  fill(body, code(url, "address"), scope, form({ submit: "Create a key", run: create }));
  const lead = "One address gives a host all of these servers' tools.";
  const dialog = openDialog({ title: "Use it in a host", lead, kind: "wide" }, body);
}

/**
 * @param {string} url
 * @param {string} key
 * @returns {[string, Node][]}
 */
function hostSettings(url, key) {
  const bearer = `Bearer ${key}`;
  const entry = { url, headers: { Authorization: bearer } };
  const json = (/** @type {object} */ value) => JSON.stringify(value, null, 2);
  const quoted = `'${url.replaceAll("'", "%27")}'`;
  /** @type {[string, string, string][]} */
  const hosts = [
    [
      "Claude Code",
      "Run this in a terminal.",
      `claude mcp add --transport http mcpkeep ${quoted} --header 'Authorization: ${bearer}'`,
    ],
    ["Cursor", "Add this to ~/.cursor/mcp.json.", json({ mcpServers: { mcpkeep: entry } })],
    [
      "VS Code",
      "Run “MCP: Open User Configuration”, and add this.",
      json({ servers: { mcpkeep: { type: "http", ...entry } } }),
    ],
    [
      "Codex",
      "Add this to ~/.codex/config.toml.",
      `[mcp_servers.mcpkeep]\nurl = "${url}"\nhttp_headers = { Authorization = "${bearer}" }`,
    ],
    ["Other", "Use Streamable HTTP, with this URL and header.", `${url}\nAuthorization: ${bearer}`],
  ];
  return hosts.map(([host, how, text]) => [
    host,
    h("div", { class: "stack tight" }, h("p", { class: "hint" }, how), code(text, "settings")),
  ]);
}
