//! The storage of mcpkeep: the [`Store`] trait, SQLite, PostgreSQL and encryption.
//!
//! This crate does not know what a record means: a body is text, and a secret is bytes. Start with
//! [`Store`] and its [`Batch`] of version-checked writes, then [`Cipher`], which seals a secret
//! before it is stored. The features `sqlite` and `postgres` each add a store.

mod batch;
#[cfg(feature = "contract")]
pub mod contract;
mod crypto;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
mod private_files;
mod record;
mod scan;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

pub use batch::{Batch, Commit, Expect, Write};
pub use crypto::{Cipher, KeyCheckedStore, KeySource, MasterKey, rekey};
#[cfg(all(feature = "postgres", feature = "sqlite"))]
pub use migrate::{Migrated, migrate};
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use record::{Key, Record, Value, Version};
pub use scan::Scan;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use store::{Change, Changes, Lease, Store};

/// Whether `url` names a PostgreSQL database. It needs no `postgres` feature.
pub fn is_postgres_url(url: &str) -> bool {
    url.starts_with("postgres://") || url.starts_with("postgresql://")
}

/// The private parsers that the fuzz targets call.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::postgres::address::{parse, place};
}
