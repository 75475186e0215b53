//! MCP on the wire: messages, protocol eras, transports and the guarded HTTP client.

mod child;
pub mod http;
mod network;
mod spawner;

pub use child::*;
pub use network::{ByteStream, Network, SystemNetwork};
pub use spawner::{Child, Launch, Process, Spawner};
