//! What is remembered of an authorization server.

use http::Method;
use mcpkeep_wire::http::{AddressPolicy, ClientCertificate, HttpRequest};
use serde::{Deserialize, Serialize};
use url::Url;

/// An issuer and its validated endpoints. A grant keeps the one that issued it, so that its tokens
/// never go anywhere that a server names later.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provider {
    /// Exactly as its own metadata spells it.
    pub issuer: String,
    /// As the resource metadata named it, which may differ when the issuer is pinned.
    pub named_as: Option<String>,
    /// Absent when only client credentials are used.
    pub authorization_endpoint: Option<Url>,
    /// Where tokens come from.
    pub token_endpoint: Url,
    /// Where tokens are revoked.
    pub revocation_endpoint: Option<Url>,
    /// Whether every callback must carry `iss`.
    pub sends_iss: bool,
    /// The addresses that its endpoints may be at.
    #[serde(rename = "reach")]
    pub address_policy: AddressPolicy,
    /// The server's client certificate, for a provider that is behind mutual TLS too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<ClientCertificate>,
}

impl Provider {
    /// A request to one of its endpoints. It may involve secrets, so it follows no redirect.
    pub fn request(&self, method: Method, endpoint: Url) -> HttpRequest {
        let mut request = HttpRequest::new(method, endpoint, self.address_policy.clone());
        request.client_certificate = self.client_certificate.clone();
        request.follow_redirects = false;
        request
    }

    /// Whether it is one of the issuers that resource metadata names.
    pub fn is_among(&self, named: &[String]) -> bool {
        let mut our_names = self.named_as.iter().chain([&self.issuer]);
        our_names.any(|ours| named.iter().any(|theirs| same_issuer(ours, theirs)))
    }
}

/// Equal but for one final slash, which providers add and drop.
pub(crate) fn same_issuer(a: &str, b: &str) -> bool {
    a.strip_suffix('/').unwrap_or(a) == b.strip_suffix('/').unwrap_or(b)
}
