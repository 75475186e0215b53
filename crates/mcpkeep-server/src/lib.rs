//! An agent as one MCP server, for hosts of either protocol era, over stdio and HTTP.
//!
//! This crate faces hosts. It knows nothing of stores, OAuth or how servers are reached, and uses
//! only [`mcpkeep`].
//!
//! Start with [`Endpoint`]. [`Endpoint::serve_stream`] serves one host on a byte stream, and
//! [`HttpServer`] serves every agent over HTTP, along with the REST API and the Connect page.

mod api;
mod bridge;
mod connect;
mod digest;
mod endpoint;
mod feed;
mod first_listing;
mod http;
mod in_flight;
mod outbox;
mod page;
mod request;
mod resources;
mod route;
mod session;
mod stream;
mod telemetry;

pub use crate::connect::PublicUrl;
pub use crate::endpoint::Endpoint;
pub use crate::http::{HttpOptions, HttpServer, TenantLimits};
pub use crate::page::page_link;
pub use crate::telemetry::{Telemetry, TelemetryOptions};
