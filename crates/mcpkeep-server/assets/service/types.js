// The API's JSON, as far as the page reads it. Only the type checker loads this file.

/**
 * @typedef {object} Problem
 * @property {string} code
 * @property {string} message
 * @property {string | null} [hint]
 * @property {string} [field] The one input that is at fault.
 */

/**
 * @typedef {object} Status
 * @property {string} name
 * @property {string | null} url
 * @property {string | null} command
 * @property {string} transport
 * @property {string} source
 * @property {boolean} managed
 * @property {string} state
 * @property {string} since
 * @property {string | null} checked_at
 * @property {boolean} signed_in
 * @property {string | null} auth_url
 * @property {string | null} auth_url_expires_at
 * @property {Problem | null} error
 * @property {string | null} retry_at
 * @property {number} tool_count
 * @property {string | null} protocol_version
 * @property {{name: string, reason: string}[]} withheld
 * @property {string[]} warnings
 * @property {string | null} progress
 */

/**
 * A server wrote it, so no member is sure to have its proper type.
 * @typedef {object} Definition
 * @property {unknown} [description]
 * @property {{properties?: unknown, required?: unknown}} [inputSchema]
 * @property {{readOnlyHint?: unknown}} [annotations]
 */

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} exposed_name
 * @property {string} availability
 * @property {Definition} definition
 */

/**
 * @typedef {object} ServerEvent
 * @property {number} id
 * @property {string} at
 * @property {string} kind
 * @property {string} server
 * @property {string} message
 * @property {string | null} state
 * @property {Problem | null} error
 */

/** @typedef {{id: string, agent: string, server: string, tool: string, arguments_text: string}} CallApproval */
/** @typedef {{name: string, before: Definition | null, after: Definition | null}} ToolChange */
/** @typedef {{changes: ToolChange[], fingerprint: string}} Pending */
/** @typedef {{tenant: string, url: string, redirect_uri: string, version: string}} Info */
/** @typedef {{id: string, title: string, description: string, url: string, vetted: boolean}} CatalogEntry */

export {};
