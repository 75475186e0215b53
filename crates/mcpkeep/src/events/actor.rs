//! Who makes a call or a change.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The interface through which something was done.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Via {
    /// A program's own use of this library.
    #[default]
    Library,
    /// The command line.
    Cli,
    /// A host on standard input and output.
    Stdio,
    /// The MCP endpoint over HTTP.
    Mcp,
    /// The REST API.
    Rest,
    /// The Connect page.
    Page,
    /// An interface of a newer version.
    #[serde(other)]
    Other,
}

/// Who acts, as calls, approvals and events record it. It is shown as `via` or `via:id`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Actor {
    /// The interface.
    pub via: Via,
    /// An API key's id, a user's name, or whatever else the program knows its caller by.
    pub id: Option<String>,
    /// The caller's own name for this request, by which it can find the call in the log.
    pub request_id: Option<String>,
}

impl Actor {
    /// An actor with no request id.
    pub fn new(via: Via, id: Option<String>) -> Self {
        Self {
            via,
            id,
            request_id: None,
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{}:{id}", self.via),
            None => self.via.fmt(f),
        }
    }
}
