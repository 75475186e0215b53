//! Classifying PostgreSQL's errors, each with a hint for the operator.

use std::error::Error as _;
use std::io;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error};

#[derive(Debug)]
pub(crate) enum DbError {
    /// The connection broke. A new one may work.
    Lost(String),
    /// The server has no TLS, or its certificate did not pass.
    Tls(String),
    /// The server or a pooler turned down what a new connection asked for.
    Rejected(String),
    TimedOut,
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

pub(super) type DbResult<T> = Result<T, DbError>;

pub(super) fn for_any_caller<T>(outcome: DbResult<T>) -> Result<T, Error> {
    outcome.map_err(DbError::for_any_caller)
}

impl From<tokio_postgres::Error> for DbError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(error) => Self::from_state(error.code().code(), excerpt(error.message(), 200)),
            None if error.is_closed() || io_kind(&error).is_some() => Self::Lost(detail(&error)),
            None => Self::Other(detail(&error)),
        }
    }
}

fn io_kind(error: &tokio_postgres::Error) -> Option<io::ErrorKind> {
    error.source()?.downcast_ref().map(io::Error::kind)
}

fn detail(error: &tokio_postgres::Error) -> String {
    excerpt(&error.source().unwrap_or(error).to_string(), 200)
}

impl DbError {
    /// Classifies a failure to connect. No table has been read yet, so it never means damage.
    pub(super) fn from_connecting(error: tokio_postgres::Error) -> Self {
        if let Some(error) = error.as_db_error() {
            let (state, message) = (error.code().code(), excerpt(error.message(), 200));
            return match Self::from_state(state, message.clone()) {
                // PgBouncer gives all of its refusals this state, a protocol violation.
                _ if state == "08P01" => Self::Rejected(message),
                error @ (Self::Lost(_) | Self::Denied(_)) => error,
                _ => Self::Rejected(message),
            };
        }
        // The driver tells its kinds of error apart only in their text.
        let is_tls = error.to_string().contains("TLS");
        match io_kind(&error) {
            None | Some(io::ErrorKind::InvalidData) if is_tls => Self::Tls(detail(&error)),
            None if !error.is_closed() => Self::Denied(detail(&error)),
            _ => Self::Lost(detail(&error)),
        }
    }

    pub(super) fn ended() -> Self {
        Self::Lost("connection closed".to_owned())
    }

    pub(super) fn no_counters() -> Self {
        Self::Damaged("its counters cannot be read".to_owned())
    }

    /// Classifies an SQLSTATE code, whose first two characters are its class.
    fn from_state(state: &str, message: String) -> Self {
        match (state.get(..2).unwrap_or_default(), state) {
            (_, "MK001") => Self::TooNew(message),
            (_, "57014" | "55P03") => Self::TimedOut,
            (_, "25006") => Self::ReadOnly,
            (_, "53100") => Self::DiskFull,
            ("08" | "57", _) | (_, "25P03") => Self::Lost(message),
            ("28" | "3D", _) | (_, "42501") => Self::Denied(message),
            (_, "54000") => Self::TooLarge(message),
            // A table, a column, a function, a type or the row of counters is gone.
            (_, "42P01" | "42703" | "42883" | "42704" | "P0002") => Self::Damaged(message),
            (_, "XX001" | "XX002") => Self::Damaged(message),
            _ => Self::Other(message),
        }
    }

    /// An open store's errors reach tenants and their models, so they do not say where it is.
    pub(super) fn for_any_caller(self) -> Error {
        self.into_error("the PostgreSQL store")
    }

    pub(crate) fn into_error(self, store: &str) -> Error {
        const LOOK: &str =
            "check that the primary server is up, and the URL's host, port and sslmode";
        let unavailable = |problem, hint| (Code::StoreUnavailable, problem, hint);
        let (code, problem, hint) = match self {
            Self::Lost(detail) => unavailable(format!("cannot be reached ({detail})"), LOOK),
            Self::Tls(detail) => unavailable(
                format!("cannot be reached securely ({detail})"),
                "add sslrootcert=PATH to the URL, with the authority that signed the server's \
                 certificate; on a network that you trust, sslmode=require with no sslrootcert \
                 skips the check, and sslmode=disable does without TLS",
            ),
            Self::Rejected(detail) => unavailable(
                format!("rejected the connection ({detail})"),
                "check the URL's user, password, database and `options`, and the log of the \
                 server or its pooler",
            ),
            Self::TimedOut => unavailable("did not answer in time".to_owned(), LOOK),
            Self::InDoubt => unavailable(
                "was lost during a write, which may or may not have been made".to_owned(),
                "repeat the request once the database is back",
            ),
            Self::Denied(detail) => unavailable(
                format!("refused us ({detail})"),
                "check the URL's user, password and database; the user must own the schema \
                 `mcpkeep`, or be allowed to create it",
            ),
            // A failover or a full disk is the usual cause, so this counts as temporary.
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
