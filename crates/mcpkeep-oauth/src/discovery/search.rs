//! Fetching the candidate metadata URLs, and recording the outcome of each.

use http::{HeaderValue, Method};
use mcpkeep_core::hint::Action;
use mcpkeep_core::{Code, Error, Result, hint, is_loopback, text};
use mcpkeep_wire::http::{AddressPolicy, HttpRequest};
use url::Url;

use super::{Target, Tried};
use crate::Context;
use crate::context::outage_if_transient;
use crate::document::{Document, quote};
use crate::hints::METADATA_URL;

/// Revision 2025-03-26 asks for this header on metadata requests, and later ones do not forbid it.
const PROTOCOL_VERSION: &str = "2025-11-25";
const MAX_URL_BYTES: usize = 2048;

pub(super) struct Search<'a> {
    pub cx: &'a Context,
    pub target: Target<'a>,
    tried: &'a mut Vec<Tried>,
    /// Where this search's own entries start.
    first: usize,
}

/// A document, and the addresses that the URLs in it may have.
pub(super) struct Found {
    pub url: Url,
    pub document: Document,
    pub address_policy: AddressPolicy,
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

    /// The address policy for a URL that the host at `supplier` gave us.
    pub async fn referral_policy(
        &self,
        supplier: &Url,
        allowed: &AddressPolicy,
    ) -> Result<AddressPolicy> {
        let policy = self.cx.http.referral_policy(supplier, allowed).await;
        policy.map_err(outage_if_transient)
    }

    /// The JSON object at `url`, or `None` if there is none with any of the `key_fields`.
    pub async fn get(
        &mut self,
        url: Url,
        address_policy: &AddressPolicy,
        key_fields: &[&str],
    ) -> Result<Option<Found>> {
        // MCP requests go to the server's own origin anyway, so it is as safe as the spec is.
        let own = url.origin() == self.target.url.origin();
        let address_policy = if own {
            self.target.address_policy
        } else {
            address_policy
        };
        let mut request = if own {
            self.target.request(url.clone())
        } else {
            require_secure("the metadata URL", &url)
                .inspect_err(|error| self.note(&url, error.message(), false))?;
            HttpRequest::new(Method::GET, url.clone(), address_policy.clone())
        };
        request.client_certificate = self.target.client_certificate.cloned();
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
                // These suggest a login page or a web application, so the next URL is tried.
                let missed = matches!(error.code(), Code::RedirectRefused | Code::MessageTooLarge);
                return if missed { Ok(None) } else { Err(error) };
            }
        };
        let outcome = format!("HTTP {}", reply.status);
        if !reply.status.is_success() {
            self.note(&url, &outcome, false);
            return Ok(None);
        }
        let is_metadata = |document: &Document| key_fields.iter().any(|mark| document.has(mark));
        let Some(document) = Document::from_json(&reply.body).filter(is_metadata) else {
            self.note(&url, &format!("{outcome}, but not OAuth metadata"), false);
            return Ok(None);
        };
        self.note(&url, &outcome, true);
        let address_policy = self.referral_policy(&url, address_policy).await?;
        Ok(Some(Found {
            url,
            document,
            address_policy,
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
    pub fn summary(&self) -> String {
        let describe = |tried: &Tried| format!("{} ({})", tried.url, tried.outcome);
        let entries: Vec<_> = self.tried.iter().skip(self.first).map(describe).collect();
        entries.join(", ")
    }

    fn note(&mut self, url: &Url, outcome: &str, ok: bool) {
        self.tried.push(Tried {
            url: text::display_url(url),
            outcome: outcome.to_owned(),
            ok,
        });
    }
}

pub(crate) fn nothing_found(summary: &str) -> Error {
    let message = format!("no OAuth provider was found; tried {summary}");
    let hint = hint!["say where the provider's metadata is with ", METADATA_URL];
    Error::new(Code::OAuthUnavailable, message).with_hint(hint.or(Action::GiveToken))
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
        .filter(|url| value.len() <= MAX_URL_BYTES && plain(url))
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

pub(super) fn unsafe_metadata(message: impl Into<String>) -> Error {
    let hint = hint!["ask the server's operator to correct it"].or(Action::GiveToken);
    Error::new(Code::UnsafeMetadata, message).with_hint(hint)
}
