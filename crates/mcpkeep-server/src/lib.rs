//! Serves an [`mcpkeep`] agent as one MCP server, over stdio and HTTP, along with the REST API and
//! the Connect page.
//!
//! Start with [`Endpoint`]. [`Endpoint::serve_stream`] serves one host on a byte stream, and
//! [`HttpServer`] serves every agent over HTTP, to callers with one of the [`ApiKeys`].
//!
//! A *host* is an MCP client, such as an editor. A *handshake* host opens a session with
//! `initialize`. A *stateless* host (revision 2026-07-28) describes itself in every request. A
//! *replica* is one of several processes that serve from the same store.
//!
//! # Layers
//!
//! Each module imports only from those below it.
//!
//! 1. `fuzzing`: parsers, exported for fuzz tests
//! 2. `serve`: listening, routing, health probes and draining
//! 3. `endpoint`: the public [`Endpoint`]
//! 4. `rest`: the REST API
//! 5. `web`: the Connect page, and sign-ins in a browser
//! 6. `mcp_http`: the Streamable HTTP transport
//! 7. `stdio`: the stdio transport
//! 8. `mcp`: answering MCP requests, whatever the transport
//! 9. `telemetry`: metrics, traces and the audit log
//! 10. `compat`: translating between MCP revisions
//! 11. `options`: the public [`HttpOptions`]
//! 12. `access`: API keys, tenants' limits, and the `Host` and `Origin` checks
//! 13. `cluster`: messages between replicas
//! 14. `body`: reading a request's body
//! 15. `problem`: an error as an HTTP response
//! 16. `hints`: wording hints for API callers and for the page
//! 17. `digest`: hashing

// Proving that a relayed call's future is `Send` goes deeper than the default limit.
#![recursion_limit = "256"]

mod access;
mod body;
mod cluster;
mod compat;
mod digest;
mod endpoint;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod hints;
mod mcp;
mod mcp_http;
mod options;
mod problem;
mod rest;
mod serve;
mod stdio;
mod telemetry;
mod web;

pub use crate::access::key::{ApiKey, KeyScope, NewKey};
pub use crate::access::keys::ApiKeys;
pub use crate::access::limits::TenantLimits;
pub use crate::cluster::service_url::{service_url, set_service_url};
pub use crate::endpoint::Endpoint;
pub use crate::options::HttpOptions;
pub use crate::serve::HttpServer;
pub use crate::telemetry::{Telemetry, TelemetryOptions};
pub use crate::web::connect::PublicUrl;
pub use crate::web::page_link;
