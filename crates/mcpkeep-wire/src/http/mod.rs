//! The guarded HTTP client, shared by MCP and OAuth.
//!
//! [`HttpClient`] sends an [`HttpRequest`], which has an [`AddressPolicy`]. The host is resolved
//! once, and only an address that the policy allows is dialled. This check is called the guard. A
//! failure says whether the request may have been sent, which decides whether it can be repeated.
//!
//! It speaks HTTP/2 where TLS negotiates that, decodes compressed replies, and can send a
//! [`CookieJar`]'s cookies and present a [`ClientCertificate`].
//!
//! Credentials go over plain HTTP to a public address only if the [`AddressPolicy`] allows that.
//!
//! # Behind a proxy
//!
//! A name is refused if the policy blocks any address that we find for it. For HTTPS the proxy is
//! given the name, since that is what proxies filter on, and the certificate then proves which host
//! answered. A name that only the proxy can resolve counts as public, unless it has a single label
//! or a suffix such as `.internal`. For plain HTTP under a restrictive policy, the proxy is given
//! the address that was checked. Requests to this machine never use a proxy.

mod address_policy;
mod body;
mod challenge;
mod client;
mod client_certificate;
mod connector;
mod cookies;
mod dial;
mod encoding;
pub(crate) mod http1;
mod http2;
mod no_proxy;
mod outgoing;
mod pool;
mod proxy;
mod proxy_settings;
mod redirect;
mod request;
mod response;
mod route;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;
mod zone;

pub use address_policy::AddressPolicy;
pub use body::Body;
pub use challenge::Challenge;
pub use client::{HttpClient, HttpOptions};
pub use client_certificate::ClientCertificate;
pub use cookies::CookieJar;
pub use ipnet::IpNet;
pub use proxy_settings::Proxy;
pub use request::{HttpError, HttpRequest};
pub use response::HttpResponse;
pub use zone::looks_public;
