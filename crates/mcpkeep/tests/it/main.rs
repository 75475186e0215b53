//! The library through its public API, with several managers on one store.

#![allow(
    clippy::expect_used,
    clippy::unwrap_used,
    clippy::panic,
    reason = "fixtures fail like tests"
)]

mod calls;
mod catalog;
mod compatibility;
mod lifecycle;
mod oauth;
mod postgres_database;
mod sweep;
mod tenants;
mod turns;
mod world;
