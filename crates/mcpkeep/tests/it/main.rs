//! The library through its public API, with several managers on one store.

#![allow(
    clippy::expect_used,
    clippy::unwrap_used,
    clippy::panic,
    reason = "fixtures fail like tests"
)]

mod catalog;
mod lifecycle;
mod oauth;
mod tenants;
mod turns;
mod world;
