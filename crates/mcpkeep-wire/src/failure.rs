//! How a request or a connection goes wrong.

use mcpkeep_core::{Code, Error};

use crate::http::Challenge;

/// An error, with what its caller must know to act on it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    /// The cause.
    pub error: Error,
    /// Whether the request provably did not run. If not, its outcome is unknown.
    pub refused: bool,
    /// What a 401 or 403 asked for.
    pub challenge: Option<Challenge>,
}

impl Failure {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Error::new(code, message).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            refused: true,
            challenge: None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(crate) fn too_large(what: &str, limit: usize) -> Error {
    const MIB: usize = 1 << 20;
    let limit = match (limit / MIB, limit % MIB) {
        (whole @ 1.., 0) => format!("{whole} MiB"),
        _ => format!("{limit} bytes"),
    };
    let message = format!("{what} is over the limit of {limit}");
    Error::new(Code::MessageTooLarge, message)
}
