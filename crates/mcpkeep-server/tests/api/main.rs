//! The REST API over a loopback socket. The servers that it is given exist only in memory.

#![allow(
    clippy::expect_used,
    clippy::unwrap_used,
    clippy::panic,
    reason = "fixtures fail like tests"
)]

mod access;
mod agents;
mod bad_input;
mod brand;
mod calls;
mod catalog;
mod client;
mod connect;
mod document;
mod hints;
mod history;
mod isolation;
mod keys;
mod limits;
mod managed;
mod mcp;
mod prompts_and_resources;
mod servers;
mod service;
mod settings;
mod sign_in;
mod tenant_policy;
mod tenants;
mod tools;
mod trust;
mod webhooks;
