//! Token requests, one in each file: [`exchange`], [`refresh`], [`client_credentials`] and
//! [`revoke`].
//!
//! Each takes a [`TokenClient`], and may fail with a [`TokenError`].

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

/// The client, provider and resource of a token request.
#[derive(Debug, Clone, Copy)]
pub struct TokenClient<'a> {
    /// The provider that gets the request.
    pub provider: &'a Provider,
    /// The client that sends it.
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
