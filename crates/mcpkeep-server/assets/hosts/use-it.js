// What to paste into a host, which either signs in or is given a key.

import { PRODUCT } from "../product.js";
import { createKey } from "../service/api.js";
import { openDialog } from "../ui/dialog.js";
import { button, code, fill, h } from "../ui/dom.js";
import { FieldError, field, form, textInput } from "../ui/form.js";
import { tabs } from "../ui/tabs.js";

/** @import { Store } from "../service/store.js" */

/** @param {Store} store */
export function openUseIt({ agent, agents, info }) {
  const url = `${info.url}/mcp/${encodeURIComponent(agent).replaceAll("'", "%27")}`;
  const entry = entryName(agent);
  const name = textInput("name", { placeholder: "Cursor on my laptop" });
  const create = async () => {
    if (!name.value.trim()) throw new FieldError("name", "Name the host, to know its key later.");
    const { key } = await createKey(agent, name.value.trim());
    const done = button("Done", () => dialog.close(), "primary");
    fill(
      body,
      h("p", { class: "note", "data-tone": "warn" }, "Copy it now. The key is not shown again."),
      tabs("Host", hostSettings(entry, url, key)),
      h("p", { class: "hint" }, "You can revoke it under Hosts."),
      h("div", { class: "buttons" }, done),
    );
    body.querySelector("button")?.focus();
  };
  const body = h(
    "div",
    { class: "stack" },
    tabs("Host", hostSettings(entry, url)),
    h("p", { class: "hint" }, "The host then opens a browser, in which you allow it."),
    h(
      "section",
      { class: "divided stack tight" },
      h("h3", {}, "For a host that cannot sign in"),
      form({ submit: "Create a key", kind: "", run: create }, field("Name of the key", name)),
    ),
  );
  const lead = `One address gives a host the tools of the agent “${agent}”, and none of your sign-ins.`;
  const isUnknown = agents.length > 0 && !agents.includes(agent);
  const dialog = openDialog(
    { title: "Use it in a host", lead, kind: "wide" },
    isUnknown && h("p", { class: "note", "data-tone": "warn" }, "This agent has no servers yet."),
    body,
  );
  return dialog;
}

/**
 * A name of its own for each agent, so that one host can have several.
 * @param {string} agent
 */
function entryName(agent) {
  const slug = (/** @type {string} */ text) =>
    text
      .toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join("-");
  // Two names may have the same slug.
  const sum = [...agent].reduce(
    (sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 46_649,
    0,
  );
  const own = agent === "default" ? [] : [slug(agent), slug(agent) !== agent && sum.toString(36)];
  return [slug(PRODUCT) ?? "mcp", ...own].filter(Boolean).join("-");
}

/**
 * @param {string} name
 * @param {string} url
 * @param {string} [key]
 * @returns {[string, Node][]}
 */
function hostSettings(name, url, key) {
  const bearer = `Bearer ${key}`;
  const withKey = (/** @type {string} */ text) => (key ? text : "");
  const entry = { url, ...(key && { headers: { Authorization: bearer } }) };
  const json = (/** @type {object} */ value) => JSON.stringify(value, null, 2);
  /** @type {[string, string, string][]} */
  const hosts = [
    [
      "Claude Code",
      "Run this in a terminal.",
      `claude mcp add --transport http ${name} '${url}'${withKey(` --header 'Authorization: ${bearer}'`)}`,
    ],
    ["Cursor", "Add this to ~/.cursor/mcp.json.", json({ mcpServers: { [name]: entry } })],
    [
      "VS Code",
      "Run “MCP: Open User Configuration”, and add this.",
      json({ servers: { [name]: { type: "http", ...entry } } }),
    ],
    [
      "Codex",
      `Add this to ~/.codex/config.toml${key ? "" : `, and run “codex mcp login ${name}”`}.`,
      `[mcp_servers.${name}]\nurl = "${url}"${withKey(`\nhttp_headers = { Authorization = "${bearer}" }`)}`,
    ],
    [
      "Other",
      `Use Streamable HTTP, with this URL${withKey(" and header")}.`,
      `${url}${withKey(`\nAuthorization: ${bearer}`)}`,
    ],
  ];
  return hosts.map(([host, how, text]) => [
    host,
    h("div", { class: "stack tight" }, h("p", { class: "hint" }, how), code(text, "settings")),
  ]);
}
