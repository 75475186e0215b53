//! A request that is ready for a connection, in either version of HTTP.

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, COOKIE, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderName, HeaderValue, Method};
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
    /// The request's own headers, its cookies, the defaults that it lacks, and its body's length.
    pub fn for_each_header(&self, mut add: impl FnMut(&HeaderName, &HeaderValue)) {
        let cookies = (self.cookies.as_ref()).and_then(|jar| jar.header(&self.headers, &self.url));
        let (mut has_agent, mut has_encoding) = (false, false);
        for (name, value) in &self.headers {
            has_agent |= name == USER_AGENT;
            has_encoding |= name == ACCEPT_ENCODING;
            let is_framing = name == CONTENT_LENGTH || name == TRANSFER_ENCODING;
            if !is_framing && (cookies.is_none() || name != COOKIE) {
                add(name, value);
            }
        }
        if !has_agent {
            add(
                &USER_AGENT,
                &const { HeaderValue::from_static(OUR_USER_AGENT) },
            );
        }
        if !has_encoding {
            add(
                &ACCEPT_ENCODING,
                &const { HeaderValue::from_static(encoding::ACCEPTED) },
            );
        }
        if let Some(cookies) = cookies {
            add(&COOKIE, &cookies);
        }
        if !self.body.is_empty() || self.method == Method::POST {
            add(&CONTENT_LENGTH, &self.body.len().into());
        }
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
