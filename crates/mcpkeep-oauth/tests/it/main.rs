//! Each request against scripted providers, on loopback or in memory.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "the whole binary is a test"
)]

mod callback;
mod client_proof;
mod discovery;
mod fixture;
mod registration;
mod rejections;
mod resource;
mod scopes;
mod sign_in;
mod tokens;
mod unsafe_metadata;
