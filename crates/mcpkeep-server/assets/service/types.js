// The API's JSON, as far as the page reads it. Only the type checker loads this file.

/**
 * @typedef {object} Problem
 * @property {string} code
 * @property {string} message
 * @property {string | null} [hint]
 * @property {string} [approval_id]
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
 * @property {unknown} [inputSchema]
 * @property {{readOnlyHint?: unknown, destructiveHint?: unknown}} [annotations]
 */

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} exposed_name
 * @property {string} availability
 * @property {boolean} asks_first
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

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {string} at
 * @property {string} agent
 * @property {string | null} server
 * @property {string} tool
 * @property {string} outcome
 * @property {number} duration_ms
 * @property {string} via
 * @property {string} [error]
 * @property {string} [approved_by]
 * @property {string} [arguments] As JSON.
 * @property {string} [result] As JSON.
 */

/**
 * @typedef {object} CallApproval
 * @property {string} id
 * @property {string} agent
 * @property {string} server
 * @property {string} tool
 * @property {string} arguments As JSON.
 * @property {string} arguments_text
 */

/**
 * @typedef {object} Key
 * @property {string} id
 * @property {string} agent
 * @property {string | null} name
 * @property {string | null} client Set for a host that signed in by OAuth.
 * @property {string} created_at
 * @property {string | null} expires_at
 * @property {string | null} last_used_at
 */

/** @typedef {{state: string, from: string}} Period */
/** @typedef {{periods: Period[], events: ServerEvent[]}} History */
/** @typedef {{id: number, at: string, source: string, text: string}} LogLine */
/** @typedef {{progress: number, total: number | null, message: string | null}} Progress */
/** @typedef {{headers: string[], writes: string, least_writes: string, client_id: string | null}} Settings */
/** @typedef {{name: string, before: string, after: string}} ToolChange Each side is JSON, or "null". */
/** @typedef {{changes: ToolChange[], fingerprint: string}} Pending */
/** @typedef {{tenant: string, url: string, redirect_uri: string, version: string}} Info */
/** @typedef {{id: string, title: string, description: string, url: string, vetted: boolean}} CatalogEntry */

export {};
