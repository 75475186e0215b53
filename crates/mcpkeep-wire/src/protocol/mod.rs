//! MCP's messages, for any transport and either direction. Nothing here does I/O.
//!
//! A [`Message`] holds its payload as [`Json`], which is unparsed text. [`Object`] opens one level
//! of it.

mod capabilities;
mod json;
mod listing;
mod log_level;
mod message;
pub mod meta;
pub mod mirror;
mod object;
mod revision;
mod scan;
pub mod tasks;
mod validate;

pub use capabilities::{Capabilities, has_extension};
pub use json::Json;
pub use listing::{Item, List, ListKind, Withheld};
pub use log_level::LogLevel;
pub(crate) use message::encode_call;
pub use message::{Frame, Malformed, Message, Notification, RpcError};
pub use object::Object;
pub use revision::Revision;
