//! Recognising a database as ours, and bringing it up to date.

use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, SqliteConnection, SqliteExecutor};
use tokio::time::{Instant, sleep};

use super::error::{DbError, DbResult};
use super::file::{self, Journal};

/// "mcpk", in the file's header.
const APPLICATION_ID: i64 = 0x6d63_706b;
/// A store's format is the number of migrations that it has had. Released ones never change.
const MIGRATIONS: &[&str] = &[include_str!("migrations/0001_records.sql")];
/// The same tables as format 1, after a rekey. The next migration has to take number 3.
const FORMAT: i64 = 2;
const BUSY_PAUSE: Duration = Duration::from_millis(10);
/// Each connection's page cache. The system caches the file too, so the default of 2 MB is waste.
const CACHE_KIB: i32 = 256;
const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 4194304;";

/// No option here reads the file, so even a connection to a damaged one opens and can be closed.
pub(super) fn options(path: &Path, busy_timeout: Duration) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(busy_timeout)
        .page_size(file::PAGE_SIZE)
        .pragma("temp_store", "MEMORY")
        // On macOS, `fsync` leaves the data in the drive's cache. Other systems ignore this.
        .pragma("fullfsync", "ON")
        .disable_statement_logging()
}

/// For a file that [`connect`] has accepted.
pub(super) fn reader_options(path: &Path, busy_timeout: Duration) -> SqliteConnectOptions {
    options(path, busy_timeout)
        .pragma("query_only", "ON")
        .pragma("cache_size", (-CACHE_KIB).to_string())
}

/// The writing connection to an up-to-date store. A file that is refused is left as it was.
pub(super) async fn connect(path: &Path, busy_timeout: Duration) -> DbResult<SqliteConnection> {
    let deadline = Instant::now() + busy_timeout;
    loop {
        // When two processes switch to WAL together, one fails at once despite the busy time-out.
        match connect_once(path, busy_timeout).await {
            Err(DbError::Busy) if Instant::now() < deadline => sleep(BUSY_PAUSE).await,
            outcome => return outcome,
        }
    }
}

async fn connect_once(path: &Path, busy_timeout: Duration) -> DbResult<SqliteConnection> {
    let options = options(path, busy_timeout);
    if file::prepare(path)? == Journal::Pending {
        let mut read_only = options.clone().read_only(true).connect().await?;
        let format = format_of(&mut read_only).await;
        read_only.close().await?;
        format?;
    }
    let mut connection = options.connect().await?;
    match upgrade(&mut connection, path).await {
        Ok(()) => Ok(connection),
        Err(error) => {
            let _ = connection.close().await;
            Err(error)
        }
    }
}

async fn upgrade(connection: &mut SqliteConnection, path: &Path) -> DbResult<()> {
    let format = format_of(connection).await?;
    if format == 0 {
        // The log inherits this mode.
        file::make_private(path);
    }
    let settings = format!("{WRITER_SETTINGS} PRAGMA cache_size = -{CACHE_KIB};");
    connection.execute(AssertSqlSafe(settings)).await?;
    let mode: String = sqlx::query_scalar("PRAGMA journal_mode = WAL")
        .fetch_one(&mut *connection)
        .await?;
    if mode != "wal" {
        let detail = "its file system cannot keep a write-ahead log";
        return Err(DbError::other(detail));
    }
    if format >= MIGRATIONS.len() as i64 {
        return Ok(());
    }

    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    // Another process may have done it while we waited.
    let done = format_of(&mut transaction).await?;
    for (format, migration) in (1..).zip(MIGRATIONS).filter(|(format, _)| *format > done) {
        let stamp =
            format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {format};");
        transaction.execute(*migration).await?;
        transaction.execute(AssertSqlSafe(stamp)).await?;
    }
    Ok(transaction.commit().await?)
}

/// Zero for an empty database.
async fn format_of(connection: &mut SqliteConnection) -> DbResult<i64> {
    let header: (i64, i64, bool) = sqlx::query_as(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
    )
    .fetch_one(connection)
    .await?;
    match header {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, format @ 1.., _) => not_newer(format),
        _ => Err(DbError::Foreign),
    }
}

pub(super) async fn raise_format(connection: &mut SqliteConnection) -> DbResult<()> {
    let stamp = format!("PRAGMA user_version = {FORMAT}");
    Ok(connection.execute(AssertSqlSafe(stamp)).await.map(drop)?)
}

/// A newer process may migrate the store while this one runs.
pub(super) async fn require_known_format(connection: &mut SqliteConnection) -> DbResult<()> {
    let query = sqlx::query_scalar("PRAGMA user_version");
    not_newer(query.fetch_one(connection).await?).map(drop)
}

/// Two live copies of a store would spend the same refresh tokens.
pub(super) async fn require_not_moved(executor: impl SqliteExecutor<'_>) -> DbResult<()> {
    let query = sqlx::query_scalar::<_, Option<String>>("SELECT moved_to FROM counters");
    let moved_to = query.fetch_one(executor).await?;
    moved_to.map_or(Ok(()), |to| Err(DbError::Moved { to }))
}

fn not_newer(format: i64) -> DbResult<i64> {
    if format > FORMAT {
        return Err(DbError::TooNew { format });
    }
    Ok(format)
}
