//! The endpoint, between scripted hosts and the testkit's servers.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod access;
mod apps;
mod bad_input;
mod draining;
mod eras;
mod extensions;
mod faithful;
mod host;
mod isolation;
mod lists;
mod policy;
mod questions;
mod raw_http;
mod relaying;
mod replicas;
mod resources;
mod rounds;
mod sessions;
mod sign_in;
mod single_server;
mod task_server;
mod tasks;
mod world;
