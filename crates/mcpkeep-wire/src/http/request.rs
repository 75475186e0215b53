//! A request, and how it can fail.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};
use mcpkeep_core::{Error, text};
use url::Url;

use super::{AddressPolicy, ClientCertificate, CookieJar};
use crate::Budget;

/// One request, whole in memory.
#[derive(Clone, derive_more::Debug)]
// Headers, body and query values are left out: any of them may hold a secret.
#[debug("{method} {}", text::display_url(url))]
pub struct HttpRequest {
    /// The method.
    pub method: Method,
    /// An `http` or `https` URL. Its user and fragment are not sent.
    pub url: Url,
    /// `Host`, `User-Agent`, `Accept-Encoding` and `Content-Length` are added when missing.
    pub headers: HeaderMap,
    /// The body, which may be empty.
    pub body: Bytes,
    /// The addresses that it may go to.
    pub address_policy: AddressPolicy,
    /// Whether its headers or URL hold a credential. Over plain HTTP it then goes to a public
    /// address only if its policy allows that.
    pub has_credentials: bool,
    /// Gives its cookies, and takes the response's. Without one, cookies last through its redirects.
    pub cookies: Option<CookieJar>,
    /// Presented if the server asks for one. Only requests with the same one share a connection.
    pub client_certificate: Option<ClientCertificate>,
    /// What the memory for decompressing its response counts against.
    pub budget: Option<Budget>,
    /// Whether to follow redirects within the origin. If not, a redirect is the response.
    pub follow_redirects: bool,
    /// Called once connected, just before the first byte is written. If it returns `false`, nothing
    /// is sent. It is called again if the request has to move to another connection.
    pub only_if: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl HttpRequest {
    /// A request with no headers or body, which follows redirects.
    pub fn new(method: Method, url: Url, address_policy: AddressPolicy) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            address_policy,
            has_credentials: false,
            cookies: None,
            client_certificate: None,
            budget: None,
            follow_redirects: true,
            only_if: None,
        }
    }

    /// Whether it has credentials and no TLS, so that its policy keeps it off public addresses.
    pub fn must_stay_private(&self) -> bool {
        self.has_credentials && self.url.scheme() == "http" && !self.address_policy.allows_http()
    }
}

/// A request that got no response.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct HttpError {
    /// What went wrong.
    pub error: Error,
    /// False only if the server provably did not process the request.
    pub sent: bool,
}

impl HttpError {
    pub(super) fn unsent(error: Error) -> Self {
        Self { error, sent: false }
    }

    pub(super) fn sent(error: Error) -> Self {
        Self { error, sent: true }
    }
}

impl From<HttpError> for Error {
    fn from(failure: HttpError) -> Self {
        failure.error
    }
}
