//! The vocabulary and the rules of mcpkeep: names, specs, errors and the lifecycle of a server.
//!
//! This crate knows nothing of tokio, HTTP clients or SQL. State, event and time go in; state and
//! effects come out. Start with [`ServerSpec`] (what a person wants), [`Error`] (what went wrong,
//! and whether retrying can help) and [`lifecycle::Lifecycle`].

mod ambient;
mod backoff;
mod catalog_ref;
mod client_certificate;
mod code;
pub mod command_line;
pub mod config;
mod digest;
mod error;
mod exposed;
pub mod hint;
pub mod lifecycle;
mod names;
mod oauth_settings;
#[cfg(feature = "openapi")]
pub mod openapi;
mod program;
pub mod reconcile;
mod redact;
mod references;
mod secret;
pub mod sensitive;
mod spec;
mod status;
mod tenant_settings;
pub mod text;
mod url_pattern;
mod variables;
mod writes;

pub use ambient::{Clock, OsRandom, Random, SystemClock, after, until};
pub use backoff::Backoff;
pub use catalog_ref::CatalogRef;
pub use client_certificate::is_pem;
pub use code::{Class, Code};
pub use digest::digest;
pub use error::{Error, Result, StoredError};
pub use exposed::{exposed_name, exposed_prefix, server_of_exposed};
pub use jiff::Timestamp;
pub use names::{ServerName, check_label};
pub use oauth_settings::{GrantType, OAuthSettings, TokenAuthMethod, is_loopback};
pub use references::{References, SecretSource, escape_references};
pub use secret::Secret;
pub use spec::{ServerSpec, Transport, parse_http_url};
pub use status::{Link, Source, State, Status, Withheld};
pub use tenant_settings::{Limits, TenantPolicy, TenantSettings};
pub use variables::Variables;
pub use writes::Writes;
