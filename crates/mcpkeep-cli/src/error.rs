//! The error that most of the command line's own checks return.

use mcpkeep::{Code, Error};

/// Something that the person gave is wrong. The hint says what to give instead.
pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message).with_hint(hint.into())
}
