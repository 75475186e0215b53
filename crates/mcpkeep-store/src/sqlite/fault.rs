//! What can go wrong with the file, and what a person can do about it.

use std::io;
use std::path::Path;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error};

// SQLite's primary result codes.
const ERROR: u32 = 1;
const BUSY: u32 = 5;
const LOCKED: u32 = 6;
const READONLY: u32 = 8;
const CORRUPT: u32 = 11;
const FULL: u32 = 13;
const PROTOCOL: u32 = 15;
const NOTADB: u32 = 26;
/// A read-only look met a rollback journal, which our stores never have.
const READONLY_ROLLBACK: u32 = 776;

#[derive(Debug)]
pub(crate) enum Fault {
    Busy,
    Full,
    ReadOnly,
    Damaged(String),
    Foreign,
    TooNew { format: i64 },
    Moved { to: String },
    Closed,
    Other(String),
}

pub(super) type Outcome<T> = Result<T, Fault>;

impl From<sqlx::Error> for Fault {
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
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Self::ReadOnly,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Other(error.to_string()),
        }
    }
}

impl Fault {
    fn from_code(extended: u32, message: String) -> Self {
        match extended & 0xff {
            _ if extended == READONLY_ROLLBACK => Self::Foreign,
            BUSY | LOCKED | PROTOCOL => Self::Busy,
            FULL => Self::Full,
            READONLY => Self::ReadOnly,
            // Our statements are fixed, so a plain error means that a table or column is gone.
            CORRUPT | NOTADB | ERROR => Self::Damaged(message),
            _ => Self::Other(message),
        }
    }

    pub(super) fn explain(self, path: &Path) -> Error {
        let (code, problem, hint) = match self {
            Self::Busy => (
                Code::StoreUnavailable,
                "is kept locked by another process".to_owned(),
                "try again; if it goes on, look for a suspended mcpkeep or an open `sqlite3`",
            ),
            Self::Full => (
                Code::StoreUnavailable,
                "is on a full disk".to_owned(),
                "free some space, then try again",
            ),
            Self::ReadOnly => (
                Code::StoreReadOnly,
                "cannot be written".to_owned(),
                "make the file and its folder writable by you, or choose another with --home",
            ),
            Self::Damaged(detail) => (
                Code::StoreCorrupt,
                format!("is damaged ({detail})"),
                "restore it from a backup, or move it away to start with an empty store",
            ),
            Self::Foreign => (
                Code::StoreCorrupt,
                "is another program's database".to_owned(),
                "choose another place with --home or --database-url",
            ),
            Self::TooNew { format } => (
                Code::StoreTooNew,
                format!("was written by a newer mcpkeep (format {format})"),
                "upgrade mcpkeep, and restart the programs that run it",
            ),
            Self::Moved { to } => (
                Code::StoreReadOnly,
                format!("was moved to PostgreSQL at {}", excerpt(&to, 200)),
                "set MCPKEEP_DATABASE_URL to that database, and MCPKEEP_MASTER_KEY to its key",
            ),
            Self::Closed => (Code::Closed, "is closed".to_owned(), "open it again"),
            Self::Other(detail) => (
                Code::StoreUnavailable,
                format!("cannot be used ({detail})"),
                "check the path, its permissions and the disk",
            ),
        };
        Error::new(code, format!("the store {} {problem}", path.display())).with_hint(hint)
    }
}
