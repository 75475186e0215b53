//! The client side of MCP authorization, one stateless function for each request.
//!
//! This crate stores nothing and never retries. A sign-in runs [`discover`], [`known_client`] or
//! [`register`], [`select_scopes`], [`authorize`], [`Callback::verify`] and [`exchange`]. Later,
//! [`refresh`] and [`revoke`] need only the [`Provider`] and the [`Client`], and a [`TokenError`]
//! says whether the grant has ended.

mod assertion;
mod authorize;
mod callback;
mod client;
mod context;
mod discovery;
mod document;
mod hints;
mod provider;
mod register;
mod scopes;
mod token;

pub use assertion::PrivateKey;
pub use authorize::{Authorization, authorize};
pub use callback::{Answer, Callback};
pub use client::{Client, ClientOrigin, known_client};
pub use context::Context;
pub use discovery::{Discovered, Target, Tried, discover, named_issuers};
pub use provider::Provider;
pub use register::{Identity, register};
pub use scopes::select_scopes;
pub use token::{
    TokenClient, TokenError, TokenErrorKind, TokenKind, Tokens, client_credentials, exchange,
    refresh, revoke,
};
