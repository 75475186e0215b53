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
//! 5. `webhooks`: sending events to the operator's URLs
//! 6. `oauth`: the authorization server, for hosts that sign in
//! 7. `web`: the Connect page, and sign-ins in a browser
//! 8. `mcp_http`: the Streamable HTTP transport
//! 9. `stdio`: the stdio transport
//! 10. `mcp`: answering MCP requests, whatever the transport
//! 11. `telemetry`: metrics, traces and the audit log
//! 12. `compat`: translating between MCP revisions
//! 13. `options`: the public [`HttpOptions`]
//! 14. `access`: API keys, hosts' grants, tenants' limits, and the `Host` and `Origin` checks
//! 15. `cluster`: messages between replicas
//! 16. `body`: reading a request's body
//! 17. `problem`: an error as an HTTP response
//! 18. `hints`: wording hints for API callers and for the page
//! 19. `brand`: the operator's name and logo
//! 20. `digest`: hashing

// Proving that a relayed call's future is `Send` goes deeper than the default limit.
#![recursion_limit = "256"]

mod access;
mod body;
mod brand;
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
mod oauth;
mod options;
mod problem;
mod rest;
mod serve;
mod stdio;
mod telemetry;
mod web;
mod webhooks;

pub use crate::access::key::{ApiKey, KeyOptions, KeyScope, NewKey};
pub use crate::access::keys::ApiKeys;
pub use crate::access::limits::TenantLimits;
pub use crate::brand::Brand;
pub use crate::cluster::service_url::{service_url, set_service_url};
pub use crate::endpoint::Endpoint;
pub use crate::options::HttpOptions;
pub use crate::serve::HttpServer;
pub use crate::telemetry::{Telemetry, TelemetryOptions};
pub use crate::web::connect::PublicUrl;
pub use crate::web::page_link;
