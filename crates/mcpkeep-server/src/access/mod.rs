//! Who may call the service, and how much.
//!
//! [`keys::ApiKeys`] checks a key, and [`auth`] finds the tenant and agent that it may use.
//! [`limits::Limiter`] holds each tenant to its limits.

pub(crate) mod auth;
pub(crate) mod key;
mod key_cache;
pub(crate) mod keys;
pub(crate) mod limits;
pub(crate) mod meter;
pub(crate) mod peers;
pub(crate) mod sealed;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod site;
pub(crate) mod tickets;
