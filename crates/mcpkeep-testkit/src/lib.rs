//! Scriptable MCP servers and an OAuth issuer, for tests and the demo.
//!
//! The peers here are a second implementation of the protocols: they may not use the product's
//! message code, so that a mistake cannot agree with itself. They are strict by default, and
//! misbehave only when told to. Every socket is on loopback.
//!
//! Learn [`TestServer`] first, then [`Site::intercept`], which scripts any fault, then
//! [`TestIssuer`] with [`approve`]. [`StdioServer`] is the server as a child process. The `Memory`
//! types, [`TestClock`] and [`SeededRandom`] let the product run with no socket, process or file.
//!
//! ```no_run
//! # use mcpkeep_testkit::{Reply, Request, TestServer, Tool};
//! # async fn example() {
//! let server = TestServer::builder().tool(Tool::count()).start().await;
//! server.intercept(Request::is_call).once().reply(Reply::status(503));
//! // Point the code under test at `server.url()`.
//! assert_eq!(server.run_count("count"), 1);
//! # }
//! ```

#![allow(
    clippy::expect_used,
    clippy::panic,
    reason = "a panic is how this crate fails the test that uses it"
)]

mod browser;
mod issuer;
mod memory;
mod rules;
mod server;
mod site;
mod stdio;
mod wait;

pub use browser::{Browser, Page, approve, decline, get, sign_in};
pub use issuer::{
    Client, Counters, ExpiresIn, Grant, IssuerBuilder, MetadataAt, RefreshTokens, SECRET_MARKER,
    TestIssuer,
};
pub use memory::{
    FaultyStore, MemoryNetwork, MemorySpawner, MemoryStore, SeededRandom, StoreCall, StoreFault,
    TestClock,
};
pub use rules::Intercept;
pub use server::{
    Call, HANDSHAKE_REVISIONS, Outcome, Run, RunState, STATELESS, ServerBuilder, TestServer, Tool,
};
pub use site::tls::{client_certificate_pem, private_key_pem, root_certificate_pem};
pub use site::{InterceptBuilder, Reply, Request, Site};
#[cfg(unix)]
pub use stdio::is_running;
pub use stdio::{SCRIPT_VARIABLE, StdioCommand, StdioServer, read_lines, read_pid, stdio_main};
pub use wait::{eventually, wait_until};
