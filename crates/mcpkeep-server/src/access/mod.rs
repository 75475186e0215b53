//! Who may call the service, and how much.
//!
//! [`keys::ApiKeys`] checks a key, and [`auth`] finds the tenant and agent that it may use.
//! [`grants::Grants`] gives tokens to hosts that sign in, and [`limits::Limiter`] holds each tenant to its limits.

pub(crate) mod auth;
pub(crate) mod grants;
pub(crate) mod key;
mod key_cache;
pub(crate) mod keys;
pub(crate) mod limits;
pub(crate) mod meter;
pub(crate) mod peers;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod resource;
pub(crate) mod sealed;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod site;
pub(crate) mod tickets;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod token;
