//! Moving a SQLite store to PostgreSQL.

use std::path::Path;
use std::sync::Arc;

use mcpkeep_core::hint::Part;
use mcpkeep_core::{Clock, Code, Error, Random, Result, hint};

use crate::postgres::{Contents, Import};
use crate::sqlite::Export;
use crate::{Cipher, KeySource, PostgresStore, SqliteStore, Store};

/// What [`migrate`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migrated {
    /// The new store's host, port and database.
    pub place: String,
    /// How many records were copied, or `None` if an earlier call had copied them.
    pub records: Option<u64>,
}

/// Moves the SQLite store at `path` to the PostgreSQL database at `url`. Records keep their
/// versions, so cursors stay valid, and the master key stays the same.
///
/// The file is then marked as moved, and no process can open or write it: two live copies would
/// spend the same refresh tokens. Until then it works as before, so the call may be interrupted and
/// repeated. A database that holds any other store is refused.
pub async fn migrate(
    path: &Path,
    key: &KeySource,
    url: &str,
    clock: Arc<dyn Clock>,
    random: Arc<dyn Random>,
) -> Result<Migrated> {
    if matches!(path.try_exists(), Ok(false)) {
        let message = format!("there is no store at {}", path.display());
        let (home, url) = (Part::setting("home"), Part::setting("database_url"));
        let hint = hint!["name the store to move with ", home, " or ", url];
        return Err(Error::new(Code::InvalidInput, message).with_hint(hint));
    }
    let source = SqliteStore::open_even_if_moved(path, clock).await?;
    let moving = async {
        // A store that cannot be unlocked would be of no use in its new place.
        let cipher = Cipher::open(&source, key, random).await?;
        let target = PostgresStore::open(url).await?;
        let records = transfer(&source, cipher.store_id(), &target).await;
        target.close().await;
        Ok(Migrated {
            place: target.place().to_owned(),
            records: records?,
        })
    };
    let migrated = moving.await;
    source.close().await;
    migrated
}

async fn transfer(source: &SqliteStore, id: &str, target: &PostgresStore) -> Result<Option<u64>> {
    let mut export = source.map_error(Export::begin(source).await)?;
    let mut import = target.map_error(Import::begin(target).await)?;
    let mut copied = None;
    if needs_copy(&export, id, &import.contents, target.place())? {
        target.map_error(import.clear().await)?;
        let count = copied.insert(0);
        while let Some(records) = source.map_error(export.next_page().await)? {
            target.map_error(import.add(&records).await)?;
            *count += records.len() as u64;
        }
        target.map_error(import.finish(id, export.head, export.fence).await)?;
    }
    source.map_error(export.finish(target.place()).await)?;
    Ok(copied)
}

/// Whether the records must be copied. A migration that was interrupted after its copy leaves two
/// stores, and either may have been written since.
fn needs_copy(source: &Export, id: &str, target: &Contents, place: &str) -> Result<bool> {
    let copy = match target {
        Contents::Copy {
            store_id,
            head,
            was_written_since,
        } if store_id == id => Some((*head, *was_written_since)),
        _ => None,
    };
    let (problem, hint) = match (copy, &source.moved_to) {
        (Some((head, _)), _) if head == source.head => return Ok(false),
        (_, Some(moved_to)) => (
            format!("this store was already moved to {moved_to}"),
            "copy that database with pg_dump, since it has the current tokens",
        ),
        (None, None) if *target == Contents::Nothing => return Ok(true),
        (Some((head, false)), None) if head < source.head => return Ok(true),
        (Some(_), None) => (
            format!("{place} holds a copy of this store with changes that this file lacks"),
            "go on with that copy, or name an empty database",
        ),
        (None, None) => (
            format!("{place} already holds another store"),
            "name an empty database; stores are never merged",
        ),
    };
    Err(Error::new(Code::InvalidInput, problem).with_hint(hint))
}
