//! The guarded HTTP client, shared by MCP and OAuth.
//!
//! Every [`HttpRequest`] names its [`AddressPolicy`]. The host is resolved once, the addresses are checked
//! against that, and only one that passed is dialled. A failure says whether the request may have
//! been sent, which decides whether it can be repeated.
//!
//! Credentials go over plain HTTP to a public address only if the [`AddressPolicy`] allows that.
//!
//! # Behind a proxy
//!
//! A name is refused if any address that we find for it is out of reach. For HTTPS the proxy is
//! given the name, since that is what proxies filter on, and the certificate then shows that it
//! reached a host of that name. A name that only the proxy can resolve counts as public, unless it
//! has a single label or a suffix such as `.internal`. For plain HTTP with a limited reach, the
//! proxy is given the address that was checked. This machine is never reached through a proxy.

mod body;
mod challenge;
mod client;
mod connection;
mod connector;
mod dial;
mod no_proxy;
mod pool;
mod proxy;
mod proxy_settings;
mod reach;
mod redirect;
mod request;
mod response;
mod route;
#[cfg(test)]
mod tests;
mod tls;
mod zone;

pub use body::Body;
pub use challenge::Challenge;
pub use client::{HttpClient, HttpOptions};
pub use ipnet::IpNet;
pub use proxy_settings::Proxy;
pub use reach::AddressPolicy;
pub use request::{HttpError, HttpRequest};
pub use response::HttpResponse;
pub use zone::looks_public;
