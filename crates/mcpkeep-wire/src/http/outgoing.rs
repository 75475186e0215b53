//! A request that is ready for a connection, in either version of HTTP.

use http::header::{ACCEPT_ENCODING, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use mcpkeep_core::{Code, Error, Result, text};
use url::{Position, Url};

use super::client_certificate::Identity;
use super::{HttpError, HttpRequest, encoding};

pub(super) const OUR_USER_AGENT: &str = concat!("mcpkeep/", env!("CARGO_PKG_VERSION"));

#[derive(derive_more::Deref)]
pub(super) struct Outgoing<'a> {
    #[deref(forward)]
    pub request: &'a HttpRequest,
    /// Its client certificate, loaded.
    pub identity: Option<Identity>,
    pub may_use_http2: bool,
}

/// Why a connection gave no response.
pub(super) enum Failure {
    /// An HTTP/1.1 connection was closed before anything was written.
    Stale,
    /// An HTTP/2 server has said that it did not process the request.
    Refused(Error),
    /// An HTTP/2 server wants HTTP/1.1 for such requests.
    NeedsHttp1(HttpError),
    Other(HttpError),
}

impl Failure {
    pub fn unsent(error: Error) -> Self {
        Self::Other(HttpError::unsent(error))
    }
}

impl Outgoing<'_> {
    /// Adds any `Host`, the request's own headers, its cookies, and the defaults that it lacks.
    pub fn write_headers(&self, headers: &mut HeaderMap, host: Option<HeaderValue>) -> Result<()> {
        headers
            .try_reserve(self.headers.len() + 6)
            .map_err(|_| unsendable(&self.url))?;
        headers.extend(host.map(|host| (HOST, host)));
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        headers
            .entry(USER_AGENT)
            .or_insert(const { HeaderValue::from_static(OUR_USER_AGENT) });
        headers
            .entry(ACCEPT_ENCODING)
            .or_insert(const { HeaderValue::from_static(encoding::ACCEPTED) });
        if let Some(jar) = &self.cookies {
            jar.add_to(headers, &self.url);
        }
        Ok(())
    }

    /// Asks [`HttpRequest::only_if`]. Call it just before the first byte is written.
    pub fn confirm(&self) -> Result<()> {
        if self.only_if.as_ref().is_none_or(|wanted| wanted()) {
            return Ok(());
        }
        let message = format!(
            "the request to {} was withdrawn before it was sent",
            text::display_url(&self.url)
        );
        Err(Error::new(Code::NotReady, message))
    }

    /// The failure of a request that may have reached the server.
    pub fn lost(&self, error: Error) -> HttpError {
        HttpError::sent(error.context(text::display_url(&self.url)))
    }
}

pub(super) fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub(super) fn path_and_query(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

/// The text that connections are pooled under.
pub(super) fn origin_of(url: &Url) -> &str {
    &url[..Position::AfterPort]
}

pub(super) fn unsendable(url: &Url) -> Error {
    let message = format!(
        "{} cannot be written as an HTTP request",
        text::display_url(url)
    );
    Error::new(Code::InvalidSpec, message)
        .with_hint("percent-encode any unusual characters in the URL")
}
