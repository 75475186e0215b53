//! MCP on the wire: messages, protocol eras, transports and the guarded HTTP client.
//!
//! This crate speaks to one server at a time, in any of the five revisions. It knows nothing of
//! tenants, stores or OAuth, and never decides to reconnect: tokens come from a [`TokenSource`],
//! and a dead connection is an [`Event`].
//!
//! Start with [`Connection`], and the [`Exchange`] that each of its requests is. [`Json`],
//! [`Object`] and [`Message`] carry payloads without changing them, and suit a server as well.

mod child;
mod connection;
mod failure;
pub mod http;
mod network;
mod protocol;
mod session;
mod spawner;
mod target;
mod transport;

pub use child::*;
pub use connection::{Connection, Dialect, Event, Exchange, Options, Request, ServerInfo, Step};
pub use failure::Failure;
pub use network::{ByteStream, Network, SystemNetwork};
pub use protocol::{
    Capabilities, Frame, Item, Json, List, ListKind, LogLevel, Malformed, Message, Notification,
    Object, Revision, RpcError, Withheld, meta, mirror,
};
pub use session::ServerRequest;
pub use spawner::{Child, Launch, Process, Spawner};
pub use target::{InProcessServer, Target, TokenSource, Wire};
