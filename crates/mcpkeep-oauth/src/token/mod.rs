//! The requests in which a client proves itself: three that earn tokens, and one that ends them.

mod client_credentials;
mod exchange;
mod form;
mod refresh;
mod rejection;
mod revoke;
mod tokens;

pub use client_credentials::client_credentials;
pub use exchange::exchange;
pub use refresh::refresh;
pub use rejection::{TokenError, TokenErrorKind};
pub use revoke::{TokenKind, revoke};
pub use tokens::Tokens;

use crate::{Client, Provider};

/// Who asks whom, and for which server.
#[derive(Debug, Clone, Copy)]
pub struct Party<'a> {
    /// Who is asked.
    pub provider: &'a Provider,
    /// Who asks.
    pub client: &'a Client,
    /// The `resource` parameter.
    pub resource: Option<&'a str>,
}

/// What a request is for, which decides what its rejection means to a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Exchange,
    Refresh,
    ClientCredentials,
    Revoke,
}
