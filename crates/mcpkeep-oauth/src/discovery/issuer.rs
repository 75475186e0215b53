//! Finding the authorization server's metadata (RFC 8414, OpenID Connect Discovery).

use mcpkeep_core::{Class, Code, Error, Result, hint, parse_http_url, text};
use mcpkeep_wire::http::AddressPolicy;
use url::Url;

use super::Target;
use super::metadata::{self, Metadata};
use super::resource::ResourceMetadata;
use super::search::{
    Found, Search, at_origin, nothing_found, require_secure, supplied_url, unsafe_metadata,
};
use crate::Provider;
use crate::hints::ISSUER;
use crate::provider::same_issuer;

const MAX_ISSUERS: usize = 4;
const KEY_FIELDS: &[&str] = &["token_endpoint"];

pub(super) async fn find(
    search: &mut Search<'_>,
    protected: Option<&ResourceMetadata>,
) -> Result<(Provider, Metadata)> {
    let target = search.target;
    if let Some(url) = &target.settings.metadata_url {
        return configured(search, parse_http_url(url)?).await;
    }

    let pinned = target.settings.issuer.as_deref();
    let origin = target.url.origin().ascii_serialization();
    let mut candidates: Vec<Candidate> = protected
        .iter()
        .flat_map(|found| {
            found.issuers.iter().map(|issuer| Candidate {
                issuer,
                address_policy: &found.address_policy,
                named: true,
            })
        })
        .collect();
    candidates.sort_by_key(|candidate| {
        !pinned.is_some_and(|pinned| same_issuer(pinned, candidate.issuer))
    });
    candidates.truncate(MAX_ISSUERS);
    if candidates.is_empty() {
        // Some issuers are names and not addresses, and cannot be looked up.
        let elsewhere =
            pinned.filter(|pinned| parse_http_url(pinned).is_ok() && !same_issuer(pinned, &origin));
        let unnamed = |issuer| Candidate {
            issuer,
            address_policy: target.address_policy,
            named: false,
        };
        candidates.extend([origin.as_str()].into_iter().chain(elsewhere).map(unnamed));
    }

    let mut first_refusal = None;
    for candidate in &candidates {
        match candidate.look_up(search).await {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => {}
            Err(error) if error.class() == Class::Transient => return Err(error),
            Err(error) => first_refusal = first_refusal.or(Some(error)),
        }
    }
    if let Some(error) = first_refusal {
        return Err(error);
    }
    if protected.is_some() || pinned.is_some() || require_secure("the server", target.url).is_err()
    {
        return Err(nothing_found(&search.summary()));
    }
    let address_policy = search
        .referral_policy(target.url, target.address_policy)
        .await?;
    Ok(metadata::guess(
        target.url,
        address_policy,
        search.summary(),
    ))
}

/// An issuer whose metadata may exist.
struct Candidate<'a> {
    issuer: &'a str,
    address_policy: &'a AddressPolicy,
    /// Whether the resource metadata named it.
    named: bool,
}

impl Candidate<'_> {
    async fn look_up(&self, search: &mut Search<'_>) -> Result<Option<(Provider, Metadata)>> {
        let pinned = search.target.settings.issuer.as_deref();
        let expected = pinned.unwrap_or(self.issuer);
        let mut mismatch = None;
        for url in locations(&supplied_url("the issuer", self.issuer)?) {
            let Some(found) = search.get(url, self.address_policy, KEY_FIELDS).await? else {
                continue;
            };
            // Some hosts answer every path with the metadata of their root, so a later place may
            // still have the right one.
            if let Err(error) = require_issuer(&search.target, &found, expected) {
                search.reject(&error);
                mismatch = mismatch.or(Some(error));
                continue;
            }
            let validated = metadata::validate(search, found).await;
            let (mut provider, metadata) = validated.inspect_err(|error| search.reject(error))?;
            provider.named_as = self.named.then(|| self.issuer.to_owned());
            return Ok(Some((provider, metadata)));
        }
        mismatch.map_or(Ok(None), Err)
    }
}

/// Reads the configured metadata URL. Unless the issuer is pinned, the document must name an issuer
/// on that URL's own origin.
async fn configured(search: &mut Search<'_>, url: Url) -> Result<(Provider, Metadata)> {
    let target = search.target;
    let Some(found) = search.get(url, target.address_policy, KEY_FIELDS).await? else {
        return Err(nothing_found(&search.summary()));
    };
    let origin = found.url.origin();
    let own_issuer = found
        .document
        .text("issuer")
        .filter(|issuer| Url::parse(issuer).is_ok_and(|url| url.origin() == origin));
    let fallback = origin.ascii_serialization();
    let pinned = target.settings.issuer.as_deref();
    let expected = pinned.or(own_issuer).unwrap_or(&fallback);
    require_issuer(&target, &found, expected).inspect_err(|error| search.reject(error))?;
    let validated = metadata::validate(search, found).await;
    validated.inspect_err(|error| search.reject(error))
}

/// The places of an issuer's metadata, in the specification's order.
fn locations(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    paths.iter().map(|path| at_origin(issuer, path)).collect()
}

fn require_issuer(target: &Target<'_>, found: &Found, expected: &str) -> Result<()> {
    let place = text::display_url(&found.url);
    match found.document.text("issuer") {
        Some(issuer) if same_issuer(issuer, expected) => Ok(()),
        Some(issuer) => {
            let message = format!(
                "the metadata at {place} names the issuer {}, not {}",
                target.quote(issuer),
                target.quote(expected)
            );
            let hint = hint![
                "if you trust that issuer for this server, pin it with ",
                ISSUER
            ];
            Err(Error::new(Code::UnsafeMetadata, message).with_hint(hint))
        }
        None => Err(unsafe_metadata(format!(
            "the metadata at {place} names no issuer"
        ))),
    }
}
