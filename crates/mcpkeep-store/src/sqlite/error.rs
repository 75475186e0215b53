//! Classifying SQLite's errors, each with a hint.

use std::io;
use std::path::Path;

use mcpkeep_core::hint::Part;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, hint};

// SQLite's primary result codes.
const ERROR: u32 = 1;
const BUSY: u32 = 5;
const LOCKED: u32 = 6;
const READONLY: u32 = 8;
const CORRUPT: u32 = 11;
const FULL: u32 = 13;
const PROTOCOL: u32 = 15;
const NOTADB: u32 = 26;
/// A read-only connection found a rollback journal, so the file is not one of our stores.
const READONLY_ROLLBACK: u32 = 776;

#[derive(Debug)]
pub(crate) enum DbError {
    Busy,
    Full,
    ReadOnly,
    Damaged(String),
    Foreign,
    TooNew { format: i64 },
    Moved { to: String },
    Closed,
    Other(io::Error),
}

pub(super) type DbResult<T> = Result<T, DbError>;

impl From<sqlx::Error> for DbError {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error as Sqlx;
        match error {
            Sqlx::Database(error) => {
                let code = error.code().and_then(|code| code.parse().ok());
                Self::from_code(code.unwrap_or_default(), excerpt(error.message(), 200))
            }
            Sqlx::RowNotFound | Sqlx::ColumnDecode { .. } => {
                Self::Damaged("its counters cannot be read".to_owned())
            }
            Sqlx::PoolTimedOut => Self::Busy,
            Sqlx::PoolClosed => Self::Closed,
            Sqlx::Io(error) => error.into(),
            other => Self::other(other),
        }
    }
}

impl From<io::Error> for DbError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Self::ReadOnly,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Other(error),
        }
    }
}

impl DbError {
    pub(super) fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(io::Error::other(cause))
    }

    fn from_code(extended: u32, message: String) -> Self {
        match extended & 0xff {
            _ if extended == READONLY_ROLLBACK => Self::Foreign,
            BUSY | LOCKED | PROTOCOL => Self::Busy,
            FULL => Self::Full,
            READONLY => Self::ReadOnly,
            // Our statements are fixed, so a plain error means that a table or column is gone.
            CORRUPT | NOTADB | ERROR => Self::Damaged(message),
            _ => Self::other(message),
        }
    }

    pub(super) fn into_error(self, path: &Path) -> Error {
        let error = |code, problem: &str| {
            Error::new(code, format!("the store {} {problem}", path.display()))
        };
        let (home, url) = (Part::setting("home"), Part::setting("database_url"));
        match self {
            Self::Busy => error(Code::StoreUnavailable, "is kept locked by another process")
                .with_hint(
                    "try again; if it goes on, look for a suspended mcpkeep or an open `sqlite3`",
                ),
            Self::Full => error(Code::StoreUnavailable, "is on a full disk")
                .with_hint("free some space, then try again"),
            Self::ReadOnly => error(Code::StoreReadOnly, "cannot be written").with_hint(hint![
                "make the file and its folder writable by you, or choose another with ",
                home
            ]),
            Self::Damaged(detail) => error(Code::StoreCorrupt, &format!("is damaged ({detail})"))
                .with_hint(
                    "restore it from a backup, or move it away to start with an empty store",
                ),
            Self::Foreign => error(Code::StoreCorrupt, "is another program's database")
                .with_hint(hint!["choose another place with ", home, " or ", url]),
            Self::TooNew { format } => {
                let problem = format!("was written by a newer mcpkeep (format {format})");
                error(Code::StoreTooNew, &problem)
                    .with_hint("upgrade mcpkeep, and restart the programs that run it")
            }
            Self::Moved { to } => {
                let problem = format!("was moved to PostgreSQL at {}", excerpt(&to, 200));
                error(Code::StoreReadOnly, &problem).with_hint(Part::for_operator(
                    "set MCPKEEP_DATABASE_URL to that database, and MCPKEEP_MASTER_KEY to its key",
                ))
            }
            Self::Closed => error(Code::Closed, "is closed").with_hint("open it again"),
            Self::Other(cause) => {
                error(Code::StoreUnavailable, &format!("cannot be used ({cause})"))
                    .with_hint("check the path, its permissions and the disk")
                    .with_source(cause)
            }
        }
    }
}
