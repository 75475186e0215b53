//! MCP on the wire: messages, protocol eras, transports and the guarded HTTP client.

mod child;
pub mod http;
mod network;
mod protocol;
mod spawner;

pub use child::*;
pub use network::{ByteStream, Network, SystemNetwork};
pub use protocol::{
    Capabilities, Frame, Item, Json, List, ListKind, LogLevel, Malformed, Message, Notification,
    Object, Revision, RpcError, Withheld, meta, mirror,
};
pub use spawner::{Child, Launch, Process, Spawner};
