//! Fetching candidate documents, and keeping account of each.

use http::{HeaderValue, Method};
use mcpkeep_core::{Code, Error, Result, is_loopback, text};
use mcpkeep_wire::http::{AddressPolicy, HttpRequest};
use url::Url;

use super::{Target, Tried};
use crate::Context;
use crate::context::outage_if_passing;
use crate::document::{Document, quote};
use crate::setting::{METADATA_URL, OR_A_TOKEN};

/// Revision 2025-03-26 asks for this header on metadata requests, and later ones do not forbid it.
const PROTOCOL_VERSION: &str = "2025-11-25";
const MAX_URL: usize = 2048;

pub(super) struct Search<'a> {
    pub cx: &'a Context,
    pub target: Target<'a>,
    tried: &'a mut Vec<Tried>,
    /// Where this search's own entries start.
    first: usize,
}

/// A document, and what the URLs in it may reach.
pub(super) struct Found {
    pub url: Url,
    pub document: Document,
    pub reach: AddressPolicy,
}

impl<'a> Search<'a> {
    pub fn new(cx: &'a Context, target: &Target<'a>, tried: &'a mut Vec<Tried>) -> Self {
        Self {
            cx,
            target: *target,
            first: tried.len(),
            tried,
        }
    }

    pub fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.target.url.origin()
    }

    /// What a URL may reach when the party at `supplier` gave it to us.
    pub async fn steered_by(
        &self,
        supplier: &Url,
        allowed: &AddressPolicy,
    ) -> Result<AddressPolicy> {
        self.cx
            .http
            .reach_of(supplier, allowed)
            .await
            .map_err(outage_if_passing)
    }

    /// The JSON object at `url` if it has one of the `marks`, and `None` for a miss.
    pub async fn get(
        &mut self,
        url: Url,
        reach: &AddressPolicy,
        marks: &[&str],
    ) -> Result<Option<Found>> {
        // MCP requests go to the server's own origin anyway, so it is as safe as the spec is.
        let own = self.is_own(&url);
        let reach = if own { self.target.reach } else { reach };
        let mut request = if own {
            self.target.request(url.clone())
        } else {
            require_secure("the metadata URL", &url)
                .inspect_err(|error| self.note(&url, error.message(), false))?;
            HttpRequest::new(Method::GET, url.clone(), reach.clone())
        };
        request.headers.insert(
            "mcp-protocol-version",
            HeaderValue::from_static(PROTOCOL_VERSION),
        );

        let reply = match self.cx.ask(request).await.map_err(Error::from) {
            Ok(reply) => reply,
            Err(error) => {
                let prefix = text::display_url(&url);
                let outcome = error
                    .message()
                    .strip_prefix(&prefix)
                    .unwrap_or(error.message());
                self.note(&url, outcome.trim_start_matches([':', ' ']), false);
                // A login page on another origin, or a web application's bundle.
                let missed = matches!(error.code(), Code::RedirectRefused | Code::MessageTooLarge);
                return if missed { Ok(None) } else { Err(error) };
            }
        };
        let outcome = format!("HTTP {}", reply.status);
        if !reply.status.is_success() {
            self.note(&url, &outcome, false);
            return Ok(None);
        }
        let is_metadata = |document: &Document| marks.iter().any(|mark| document.has(mark));
        let Some(document) = Document::from_json(&reply.body).filter(is_metadata) else {
            self.note(&url, &format!("{outcome}, but not OAuth metadata"), false);
            return Ok(None);
        };
        self.note(&url, &outcome, true);
        let reach = self.steered_by(&url, reach).await?;
        Ok(Some(Found {
            url,
            document,
            reach,
        }))
    }

    /// Records that the document found last failed a check.
    pub fn reject(&mut self, error: &Error) {
        if let Some(last) = self.tried.last_mut() {
            last.outcome = format!("{}, but {error}", last.outcome);
            last.ok = false;
        }
    }

    /// Each URL that was tried, with its outcome.
    pub fn account(&self) -> String {
        let entries = self
            .tried
            .iter()
            .skip(self.first)
            .map(|tried| format!("{} ({})", tried.url, tried.outcome));
        entries.collect::<Vec<_>>().join(", ")
    }

    fn note(&mut self, url: &Url, outcome: &str, ok: bool) {
        self.tried.push(Tried {
            url: text::display_url(url),
            outcome: outcome.to_owned(),
            ok,
        });
    }
}

pub(crate) fn nothing_found(account: &str) -> Error {
    Error::new(
        Code::OAuthUnavailable,
        format!("no OAuth provider was found; tried {account}"),
    )
    .with_hint(format!(
        "say where the provider's metadata is with {METADATA_URL}, {OR_A_TOKEN}"
    ))
}

/// `path` at the origin of `url`.
pub(super) fn at_origin(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// Parses a URL that a server or provider supplied.
pub(super) fn supplied_url(what: &str, value: &str) -> Result<Url> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.fragment().is_none()
    };
    Url::parse(value)
        .ok()
        .filter(|url| value.len() <= MAX_URL && plain(url))
        .ok_or_else(|| {
            let shown = quote(&text::display_url_text(value));
            unsafe_metadata(format!("{what} {shown} is not a usable HTTPS URL"))
        })
}

pub(super) fn require_secure(what: &str, url: &Url) -> Result<()> {
    if url.scheme() == "https" || is_loopback(url) {
        return Ok(());
    }
    Err(unsafe_metadata(format!(
        "{what} {} is plain HTTP",
        text::display_url(url)
    )))
}

pub(super) fn unsafe_metadata(message: String) -> Error {
    Error::new(Code::UnsafeMetadata, message).with_hint(format!(
        "ask the server's operator to correct it, {OR_A_TOKEN}"
    ))
}
