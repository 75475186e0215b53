//! The storage of mcpkeep: the [`Store`] trait, SQLite, PostgreSQL and encryption.
//!
//! This crate does not know what a record means: a body is text, and a secret is bytes. Start with
//! [`Store`] and its [`Batch`] of version-checked writes, then [`Cipher`], which seals a secret
//! before it is stored.

mod batch;
#[cfg(feature = "contract")]
pub mod contract;
mod crypto;
mod migrate;
mod postgres;
mod private;
mod record;
mod scan;
mod sql;
mod sqlite;
mod store;

pub use batch::{Batch, Commit, Expect, Write};
pub use crypto::{Cipher, KeyCheckedStore, KeySource, MasterKey, rekey};
pub use migrate::{Migrated, migrate};
pub use postgres::PostgresStore;
pub use record::{Key, Record, Value, Version};
pub use scan::Scan;
pub use sqlite::SqliteStore;
pub use store::{Change, Changes, Lease, Store};
