//! MCP on the wire: messages, protocol eras, transports and the guarded HTTP client.
//!
//! This crate speaks to one server at a time, in any of the five revisions. It knows nothing of
//! tenants, stores or OAuth, and never decides to reconnect: tokens come from a [`TokenSource`],
//! and a dead connection is an [`Event`].
//!
//! Start with [`Connection`], which returns an [`Exchange`] for each request. [`Json`], [`Object`]
//! and [`Message`] carry payloads without changing them, and can be used by a server too.
//!
//! Revisions up to 2025-11-25 open a session with `initialize`, and are called the handshake era
//! here. Revision 2026-07-28 has no sessions, and is called stateless.

mod batched_writer;
mod budget;
mod child;
mod connection;
mod failure;
pub mod http;
mod in_place;
mod network;
mod protocol;
mod session;
pub mod shared;
mod spawner;
mod target;
mod transport;

pub use batched_writer::BatchedWriter;
pub use budget::{Budget, Charge, Resource};
pub use child::SystemSpawner;
pub use connection::{Connection, Dialect, Event, Exchange, Options, Request, ServerInfo, Step};
pub use failure::Failure;
pub use in_place::pin_in_place;
pub use network::{ByteStream, Network, SystemNetwork};
pub use protocol::{
    Capabilities, Frame, Item, Json, List, ListKind, LogLevel, Malformed, Message, Notification,
    Object, Revision, RpcError, Withheld, has_extension, meta, mirror, tasks,
};
pub use session::ServerRequest;
pub use spawner::{Child, Launch, Process, Spawner};
pub use target::{ClientName, InProcessServer, Pacer, Target, TokenSource, Wire};

/// Private parsers, for fuzz targets.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::http::http1::framing::Framing;
    pub use crate::http::http1::head::Head;
    pub use crate::transport::line::{Line, read_line};
    pub use crate::transport::sse::{Cursor, Decoder, Event};
}
