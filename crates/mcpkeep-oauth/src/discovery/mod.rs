//! Finding a server's provider: first the resource metadata, then the issuer's.
//!
//! [`discover`] takes a [`Target`] and returns a [`Discovered`].

mod issuer;
mod metadata;
mod resource;
mod search;

use http::{HeaderMap, Method};
use mcpkeep_core::{OAuthSettings, Result, sensitive, text};
use mcpkeep_wire::http::{AddressPolicy, Challenge, ClientCertificate, HttpRequest};
use serde::Serialize;
use url::Url;

pub(crate) use self::metadata::{Metadata, no_sign_in};
use self::search::Search;
pub(crate) use self::search::nothing_found;
use crate::context::outage_if_transient;
use crate::document::quote;
use crate::{Context, Provider, scopes};

/// The MCP server that wants a token.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// Its URL.
    pub url: &'a Url,
    /// Its static headers. They go to its own origin only, and never on a token or registration
    /// request.
    pub headers: &'a HeaderMap,
    /// The addresses that its spec allows.
    pub address_policy: &'a AddressPolicy,
    /// Its client certificate, which is also presented to a provider that asks for one.
    pub client_certificate: Option<&'a ClientCertificate>,
    /// Its OAuth options.
    pub settings: &'a OAuthSettings,
}

impl Target<'_> {
    /// A GET for `url`, which must be on the server's own origin, with the server's headers.
    pub fn request(&self, url: Url) -> HttpRequest {
        let mut request = HttpRequest::new(Method::GET, url, self.address_policy.clone());
        request.headers = self.headers.clone();
        request.client_certificate = self.client_certificate.cloned();
        request.has_credentials =
            !self.headers.is_empty() || sensitive::url_has_credential(self.url.as_str());
        request
    }

    /// A value from the server's metadata, which often repeats the server's URL, safe to show.
    fn quote(&self, value: &str) -> String {
        quote(&text::redact(value, sensitive::in_url(self.url.as_str())))
    }

    /// Fails if a token could not be sent to this server safely, so that nobody signs in for
    /// nothing.
    async fn require_private_route(&self, cx: &Context) -> Result<()> {
        let mut request = self.request(self.url.clone());
        request.has_credentials = true;
        if request.must_stay_private() {
            let checked = cx.http.check_request(&request).await;
            checked.map_err(outage_if_transient)?;
        }
        Ok(())
    }
}

/// One request of a discovery, fit to show.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Tried {
    /// What was asked for.
    pub url: String,
    /// What came back.
    pub outcome: String,
    /// Whether that was a document that we can use.
    pub ok: bool,
}

/// All that a sign-in needs to know.
#[derive(Debug, Clone)]
pub struct Discovered {
    /// Who issues the tokens.
    pub provider: Provider,
    /// The `resource` parameter, to be sent exactly so.
    pub resource: Option<String>,
    /// The scopes that the resource metadata lists.
    pub resource_scopes: Vec<String>,
    pub(crate) challenge_scopes: Vec<String>,
    pub(crate) metadata: Metadata,
}

impl Discovered {
    /// Whether no metadata was found, so that the endpoints are only the defaults.
    pub fn is_guessed(&self) -> bool {
        self.metadata.guessed_after.is_some()
    }

    /// Whether its metadata names a registration endpoint.
    pub fn offers_registration(&self) -> bool {
        self.metadata.registration_endpoint.is_some() && !self.is_guessed()
    }
}

/// Finds and validates the provider of a server, adding each request to `tried`.
///
/// An outage at any step is `IssuerUnavailable`, and never a reason to try the next place. A server
/// with no metadata at all gets the default endpoints of revision 2025-03-26, and
/// [`register`](crate::register) then shows whether they exist.
pub async fn discover(
    cx: &Context,
    target: &Target<'_>,
    challenge: Option<&Challenge>,
    tried: &mut Vec<Tried>,
) -> Result<Discovered> {
    target.require_private_route(cx).await?;
    let mut search = Search::new(cx, target, tried);
    let protected = resource::find(&mut search, challenge).await?;
    let (mut provider, metadata) = issuer::find(&mut search, protected.as_ref()).await?;
    provider.client_certificate = target.client_certificate.cloned();
    let (named, resource_scopes) = protected
        .map(|found| (found.resource, found.scopes))
        .unwrap_or_default();
    let resource = target.settings.resource.clone().or(named);
    let resource = resource.unwrap_or_else(|| resource::canonical(target.url));
    Ok(Discovered {
        provider,
        resource: (!target.settings.omit_resource).then_some(resource),
        resource_scopes,
        challenge_scopes: scopes::of_challenge(challenge),
        metadata,
    })
}

/// The issuers that the resource metadata names now, to tell whether a server has moved.
///
/// It is empty when there is no such metadata, and when a configured metadata URL overrules it.
pub async fn named_issuers(
    cx: &Context,
    target: &Target<'_>,
    challenge: Option<&Challenge>,
) -> Result<Vec<String>> {
    if target.settings.metadata_url.is_some() {
        return Ok(Vec::new());
    }
    let protected =
        resource::find(&mut Search::new(cx, target, &mut Vec::new()), challenge).await?;
    Ok(protected.map(|found| found.issuers).unwrap_or_default())
}
