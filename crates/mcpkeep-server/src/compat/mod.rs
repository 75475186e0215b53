//! Translating messages between MCP revisions, since a host and a server may speak different ones.
//! Nothing here does I/O.
//!
//! [`results`] and [`errors`] convert between handshake and stateless revisions, and [`older`]
//! between handshake revisions. They work on an [`EditableResult`].

mod editable;
pub(crate) mod elicitation;
pub(crate) mod errors;
pub(crate) mod older;
pub(crate) mod results;

pub(crate) use self::editable::EditableResult;

pub(crate) const TOOLS_CALL: &str = "tools/call";
pub(crate) const PROMPTS_GET: &str = "prompts/get";
pub(crate) const RESOURCES_READ: &str = "resources/read";
pub(crate) const COMPLETE: &str = "completion/complete";
pub(crate) const DISCOVER: &str = "server/discover";
pub(crate) const INITIALIZE: &str = "initialize";
