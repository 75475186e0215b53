//! What can go wrong with the database, and what an operator can do about it.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error};

#[derive(Debug)]
pub(crate) enum Fault {
    /// The connection is of no more use, and another may fare better.
    Lost(String),
    Late,
    /// A batch was sent, and what became of it could not be learnt.
    InDoubt,
    Denied(String),
    ReadOnly,
    DiskFull,
    TooLarge(String),
    Damaged(String),
    Foreign,
    TooNew(String),
    Closed,
    Other(String),
}

pub(super) type Outcome<T> = Result<T, Fault>;

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error as Sqlx;
        match error {
            Sqlx::Database(error) => {
                let state = error.code().unwrap_or_default();
                Self::from_state(&state, excerpt(error.message(), 200))
            }
            Sqlx::RowNotFound | Sqlx::ColumnDecode { .. } => Self::no_counters(),
            Sqlx::Io(error) => Self::Lost(error.to_string()),
            Sqlx::Tls(error) => Self::Lost(format!("TLS: {error}")),
            Sqlx::Protocol(detail) => Self::Lost(excerpt(&detail, 200)),
            other => Self::Other(excerpt(&other.to_string(), 200)),
        }
    }
}

impl Fault {
    pub(super) fn no_counters() -> Self {
        Self::Damaged("its counters cannot be read".to_owned())
    }

    /// By SQLSTATE, whose first two characters are its class.
    fn from_state(state: &str, message: String) -> Self {
        match (state.get(..2).unwrap_or_default(), state) {
            (_, "MK001") => Self::TooNew(message),
            (_, "57014" | "55P03") => Self::Late,
            (_, "25006") => Self::ReadOnly,
            (_, "53100") => Self::DiskFull,
            ("08" | "57", _) | (_, "25P03") => Self::Lost(message),
            ("28" | "3D", _) | (_, "42501") => Self::Denied(message),
            (_, "54000") => Self::TooLarge(message),
            // Our statements are fixed, so a table, a column or a function is gone.
            ("42", _) | (_, "P0002" | "XX001" | "XX002") => Self::Damaged(message),
            _ => Self::Other(message),
        }
    }

    pub(crate) fn explain(self, store: &str) -> Error {
        const LOOK: &str =
            "check that the primary server is up, and the URL's host, port and sslmode";
        let unavailable = |problem, hint| (Code::StoreUnavailable, problem, hint);
        let (code, problem, hint) = match self {
            Self::Lost(detail) => unavailable(format!("cannot be reached ({detail})"), LOOK),
            Self::Late => unavailable("did not answer in time".to_owned(), LOOK),
            Self::InDoubt => unavailable(
                "was lost during a write, which may or may not have been made".to_owned(),
                "repeat the request once the database is back",
            ),
            Self::Denied(detail) => unavailable(
                format!("refused us ({detail})"),
                "check the URL's user, password and database; the user must own the schema \
                 `mcpkeep`, or be allowed to create it",
            ),
            // It passes, since a failover or a full disk is the usual cause.
            Self::ReadOnly => unavailable(
                "is read-only".to_owned(),
                "name the primary server in the URL, and check its disk",
            ),
            Self::DiskFull => unavailable(
                "is on a full disk".to_owned(),
                "free some space, then try again",
            ),
            Self::Other(detail) => unavailable(
                format!("cannot be used ({detail})"),
                "look at the database server's log",
            ),
            Self::TooLarge(detail) => (
                Code::InvalidInput,
                format!("cannot hold this record ({detail})"),
                "use shorter names",
            ),
            Self::Damaged(detail) => (
                Code::StoreCorrupt,
                format!("is damaged ({detail})"),
                "restore the schema `mcpkeep` from a backup",
            ),
            Self::Foreign => (
                Code::StoreCorrupt,
                "has another program's tables in the schema `mcpkeep`".to_owned(),
                "name another database in the URL",
            ),
            Self::TooNew(format) => (
                Code::StoreTooNew,
                format!("was written by a newer mcpkeep (format {format})"),
                "upgrade mcpkeep on every replica",
            ),
            Self::Closed => (Code::Closed, "is closed".to_owned(), "open it again"),
        };
        Error::new(code, format!("{store} {problem}")).with_hint(hint)
    }
}
