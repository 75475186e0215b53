//! What one era or revision demands of a message that another one wrote. Nothing here does I/O.

mod draft;
pub(crate) mod errors;
pub(crate) mod older;
pub(crate) mod questions;
pub(crate) mod results;

pub(crate) use self::draft::Draft;

pub(crate) const TOOLS_CALL: &str = "tools/call";
pub(crate) const PROMPTS_GET: &str = "prompts/get";
pub(crate) const RESOURCES_READ: &str = "resources/read";
pub(crate) const COMPLETE: &str = "completion/complete";
pub(crate) const DISCOVER: &str = "server/discover";
pub(crate) const INITIALIZE: &str = "initialize";
