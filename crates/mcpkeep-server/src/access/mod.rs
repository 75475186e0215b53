//! Who may call the service, and how much.
//!
//! [`auth::Principal`] is a caller with its tenant, [`limits::Limiter`] holds each tenant to its
//! limits, and [`site::Site`] refuses requests that another website makes through a browser.

pub(crate) mod auth;
pub(crate) mod limits;
pub(crate) mod site;
