//! Who may call the service, and how much.
//!
//! [`keys::ApiKeys`] checks a key, and [`auth::Principal`] is the caller that it stands for.
//! [`limits::Limiter`] holds each tenant to its limits.

pub(crate) mod auth;
pub(crate) mod key;
mod key_cache;
pub(crate) mod keys;
pub(crate) mod limits;
pub(crate) mod sealed;
pub(crate) mod site;
pub(crate) mod tickets;
