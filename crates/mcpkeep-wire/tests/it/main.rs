//! A connection against scripted servers. Most run in memory on a paused clock.

#![allow(clippy::unwrap_used, clippy::panic, reason = "this is how tests fail")]

mod at_most_once;
mod both_eras;
mod children;
mod client;
mod deadlines;
mod detection;
mod faithful_json;
mod faithful_relay;
mod forgotten_sessions;
mod limits;
mod lists;
mod mirrored_headers;
mod notifications;
mod server_requests;
mod tokens;
mod unreadable;

mcpkeep_testkit::stdio_entry!();
