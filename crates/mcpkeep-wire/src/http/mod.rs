//! The guarded HTTP client, shared by MCP and OAuth.
//!
//! Every [`HttpRequest`] names its [`Reach`]. The host is resolved once, the addresses are checked
//! against that, and only one that passed is dialled. A failure says whether the request may have
//! been sent, which decides whether it can be repeated.
//!
//! # Behind a proxy
//!
//! A proxy is given the name, since that is what proxies filter on, and resolves it again. So the
//! guard checks less. An address in the URL is checked as ever. A name is refused if any address
//! that we find for it is out of reach. A name that only the proxy can resolve counts as public,
//! unless it has a single label or a suffix such as `.internal`. What the proxy then connects to is
//! for its own rules to limit. This machine is never reached through a proxy.

mod body;
mod challenge;
mod client;
mod connection;
mod connector;
mod dial;
mod pool;
mod proxy;
mod reach;
mod redirect;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod tls;
mod zone;

pub use body::Body;
pub use challenge::Challenge;
pub use client::{HttpClient, HttpOptions};
pub use ipnet::IpNet;
pub use proxy::Proxy;
pub use reach::Reach;
pub use request::{HttpError, HttpRequest};
pub use response::HttpResponse;
