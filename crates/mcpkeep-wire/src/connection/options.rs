//! What a connection is opened with, what it learns, and what it reports.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Transport;
use serde::{Deserialize, Serialize};

use crate::{Capabilities, Failure, Json, ListKind, Notification, Revision, ServerRequest};

/// How to open a connection.
#[derive(Clone)]
pub struct Options {
    /// What worked last time. It is tried first, and does no harm if it is wrong.
    pub remembered: Option<Dialect>,
    /// Declared for our own requests, and for those that name none. A server that speaks both eras
    /// is opened in theirs.
    pub capabilities: Capabilities,
    /// For opening the connection, and for each later MCP session.
    pub startup_deadline: Duration,
    /// Must not block. It is called with no lock held, also before opening has finished.
    pub on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

/// How a server is spoken to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    /// Never `Auto`.
    pub transport: Transport,
    /// The revision agreed on.
    pub revision: Revision,
    /// Whether the server speaks the other era too, if that has been tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_both_eras: Option<bool>,
}

impl Dialect {
    /// Whether such a client may be served in another era than this one.
    pub fn may_differ_for(&self, client: &Capabilities) -> bool {
        self.has_both_eras != Some(false)
            && client.is_stateless() == Some(!self.revision.is_stateless())
    }
}

/// What a server says about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Always an object.
    pub capabilities: Json,
    /// Its name, version and so on.
    pub info: Option<Json>,
    /// Its instructions for the model.
    pub instructions: Option<String>,
}

impl ServerInfo {
    /// The length of all its text.
    pub fn bytes(&self) -> usize {
        let info = self.info.as_ref().map(Json::as_str);
        let texts = [
            Some(self.capabilities.as_str()),
            info,
            self.instructions.as_deref(),
        ];
        texts.into_iter().flatten().map(str::len).sum()
    }
}

/// Something that belongs to no call.
#[derive(Debug)]
pub enum Event {
    /// The server has announced that the list has changed.
    ListChanged(ListKind),
    /// An announcement may have been missed: there is a new MCP session or notification stream.
    ListStale(ListKind),
    /// Such as `notifications/resources/updated`.
    Notification(Notification),
    /// A server's request that cannot be traced to one caller.
    Request(ServerRequest),
    /// The latest line on a child's stderr while it starts, bounded and escaped.
    Output(String),
    /// Something that the server logged, without the secrets that we know. The first member is
    /// `stderr`, `stdout`, or the level of a log message. The text may have several lines.
    Log(&'static str, String),
    /// The notification stream could not be opened, so the server may be down.
    StreamFailed,
    /// The connection is dead. This is the last event, and is not sent after a close.
    Lost(Failure),
}
