//! The storage of mcpkeep: the [`Store`] trait, SQLite and encryption.
//!
//! This crate does not know what a record means: a body is text, and a secret is bytes. Start with
//! [`Store`], then [`Batch`] (version-checked writes) and [`Scan`].

mod batch;
mod record;
mod scan;
mod store;

pub use batch::{Batch, Commit, Expect, Write};
pub use record::{Key, Record, Value, Version};
pub use scan::Scan;
pub use store::{Change, Changes, Lease, Store};
