//! Protected resource metadata (RFC 9728).

use mcpkeep_core::{Result, hint, text};
use mcpkeep_wire::http::{AddressPolicy, Challenge};
use url::{Position, Url};

use super::Target;
use super::search::{Found, Search, at_origin, supplied_url, unsafe_metadata};
use crate::hints::RESOURCE;
use crate::scopes;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

pub(super) struct ResourceMetadata {
    /// As the document spells it. It covers the server's URL.
    pub resource: Option<String>,
    pub issuers: Vec<String>,
    pub scopes: Vec<String>,
    /// The addresses that the issuers may have.
    pub address_policy: AddressPolicy,
}

pub(super) async fn find(
    search: &mut Search<'_>,
    challenge: Option<&Challenge>,
) -> Result<Option<ResourceMetadata>> {
    let target = search.target;
    let address_policy = search
        .referral_policy(target.url, target.address_policy)
        .await?;
    for url in candidates(target.url, challenge)? {
        if let Some(found) = search
            .get(url, &address_policy, &["resource", "authorization_servers"])
            .await?
        {
            return read(found, &target)
                .inspect_err(|error| search.reject(error))
                .map(Some);
        }
    }
    Ok(None)
}

/// The server's URL as a resource. The query is left out: it often holds a key.
pub(super) fn canonical(server: &Url) -> String {
    match server.path() {
        "/" => server[..Position::AfterPort].to_owned(),
        _ => server[..Position::AfterPath].to_owned(),
    }
}

fn candidates(server: &Url, challenge: Option<&Challenge>) -> Result<Vec<Url>> {
    let mut urls = Vec::new();
    if let Some(named) = challenge.and_then(|challenge| challenge.resource_metadata.as_deref()) {
        let absolute = server
            .join(named)
            .map_or_else(|_| named.to_owned(), String::from);
        urls.push(supplied_url("the resource metadata URL", &absolute)?);
    }
    let path = server.path();
    let paths = [path, path.trim_end_matches('/')]
        .into_iter()
        .filter(|path| path.len() > 1);
    let beside_path = paths.map(|path| {
        let mut url = at_origin(server, &format!("{WELL_KNOWN}{path}"));
        url.set_query(server.query());
        url
    });
    for url in beside_path.chain([at_origin(server, WELL_KNOWN)]) {
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    Ok(urls)
}

fn read(found: Found, target: &Target<'_>) -> Result<ResourceMetadata> {
    let list = |name| found.document.list(name).unwrap_or_default();
    let claimed = list("resource");
    let resource = claimed
        .iter()
        .find(|resource| covers(resource, target.url))
        .cloned();
    // A server that claimed another's resource could obtain that server's token. With either of
    // these settings the claimed resource is never sent, so it need not match.
    let overruled = target.settings.resource.is_some() || target.settings.omit_resource;
    if let (None, Some(claimed), false) = (&resource, claimed.first(), overruled) {
        let message = format!(
            "the resource metadata is for {}, not for {}",
            target.quote(claimed),
            text::display_url(target.url)
        );
        let confirm = "if that resource really is this server, confirm it with ";
        let hint = hint!["check the server's URL"].or(hint![confirm, RESOURCE]);
        return Err(unsafe_metadata(message).with_hint(hint));
    }
    Ok(ResourceMetadata {
        resource,
        issuers: list("authorization_servers"),
        scopes: scopes::split(list("scopes_supported")),
        address_policy: found.address_policy,
    })
}

/// Whether `resource` is the server's URL, or a whole-segment prefix of it on the same origin.
fn covers(resource: &str, server: &Url) -> bool {
    let Ok(resource) = supplied_url("the resource", resource) else {
        return false;
    };
    let rest = server
        .path()
        .strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == server.origin()
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && (resource.query().is_none() || resource.query() == server.query())
}
