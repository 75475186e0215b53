//! One namespace for the resources of all of an agent's servers.
//!
//! A URI that only one server has is left alone. Where two have it, each is exposed as
//! `mcpkeep+{server}+{uri}`, which is still a URI or a template. That form is understood whether or
//! not there is a clash, so it keeps working when the clash ends. An MCP App's view must keep its
//! scheme, so it becomes `ui://mcpkeep+{server}+{rest}`.

mod listing;
mod mentions;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod template;
pub(crate) mod views;

use std::sync::Arc;

use mcpkeep::protocol::{Object, RpcError, ServerListing};
use mcpkeep::text::excerpt;
use mcpkeep::{Json, ListKind, Result, ServerName};
use serde_json::json;

pub(crate) use self::listing::exposed_list;
pub(crate) use self::mentions::Mentions;
use crate::compat::{EditableResult, errors};
use crate::digest::digest;
use crate::mcp::first_listing;
use crate::mcp::route::Route;

const QUALIFIER: &str = "mcpkeep+";
const VIEW_SCHEME: &str = "ui://";

/// What stays in front of the qualifier, and the rest.
fn split_scheme(uri: &str) -> (&str, &str) {
    uri.strip_prefix(VIEW_SCHEME)
        .map_or(("", uri), |rest| (VIEW_SCHEME, rest))
}

fn qualify(server: &ServerName, uri: &str) -> String {
    let (scheme, rest) = split_scheme(uri);
    format!("{scheme}{QUALIFIER}{server}+{rest}")
}

fn looks_qualified(uri: &str) -> bool {
    split_scheme(uri).1.starts_with(QUALIFIER)
}

/// The server that a host's URI leads to, and that server's own name for the resource.
pub(crate) struct Location {
    pub server: ServerName,
    pub uri: String,
    is_qualified: bool,
}

impl Location {
    /// Whether `uri` is this resource or a part of it.
    pub fn covers(&self, uri: &str) -> bool {
        uri.strip_prefix(&self.uri).is_some_and(|rest| {
            rest.is_empty() || self.uri.ends_with('/') || rest.starts_with(['/', '?', '#'])
        })
    }

    /// One of the server's URIs, written the way that the host wrote this one.
    pub fn expose(&self, uri: &str) -> String {
        match self.is_qualified {
            true => qualify(&self.server, uri),
            false => uri.to_owned(),
        }
    }

    /// Makes the result of a read name what the host asked for.
    pub fn expose_contents(&self, result: &mut EditableResult) {
        if self.is_qualified {
            result.edit_each("contents", |content| {
                let uri = self.expose(&content.string("uri")?);
                Some(content.with("uri", Json::of(&uri)))
            });
        }
    }
}

/// Finds a resource or a template. The inner error is that no server has it, or several do.
pub async fn locate(route: &Route, uri: &str) -> Result<Result<Location, RpcError>> {
    let at = |server: &ServerName, uri: &str, is_qualified| Location {
        server: server.clone(),
        uri: uri.to_owned(),
        is_qualified,
    };
    if let Some(server) = &route.only {
        return Ok(Ok(at(server, uri, false)));
    }
    let mut listings = route.listings().await?;
    let (scheme, rest) = split_scheme(uri);
    if let Some(rest) = rest.strip_prefix(QUALIFIER) {
        let found = rest.split_once('+').and_then(|(name, own)| {
            let listing = listings
                .iter()
                .find(|listing| listing.server().as_str() == name)?;
            Some(at(listing.server(), &format!("{scheme}{own}"), true))
        });
        return Ok(found.ok_or_else(|| errors::resource_not_found(uri)));
    }
    if find_owners(route, &listings, uri).is_empty() {
        first_listing::wait(route).await?;
        listings = route.listings().await?;
    }
    let mut owners = find_owners(route, &listings, uri);
    let is_guess = owners.is_empty();
    if is_guess {
        owners = servers_where(&listings, has_resources);
    }
    Ok(match owners[..] {
        [server] => Ok(at(server, uri, false)),
        [] => Err(errors::resource_not_found(uri)),
        _ => Err(ambiguous(uri, &owners, is_guess)),
    })
}

/// The servers that list `uri`, else those with a template for it, else the last to mention it.
fn find_owners<'a>(
    route: &Route,
    listings: &'a [Arc<ServerListing>],
    uri: &str,
) -> Vec<&'a ServerName> {
    let kinds = [ListKind::Resources, ListKind::Templates];
    let lists =
        |listing: &ServerListing| kinds.iter().any(|&kind| listing.find(kind, uri).is_some());
    let mut owners = servers_where(listings, lists);
    if owners.is_empty() {
        owners = servers_where(listings, |listing| {
            let mut templates = listing.entries(ListKind::Templates).iter();
            templates.any(|entry| template::matches(entry.original_name(), uri))
        });
    }
    if owners.is_empty()
        && let Some(server) = route.service.mentions.get(mention_key(route, uri))
    {
        owners = servers_where(listings, |listing| *listing.server() == server);
    }
    owners
}

fn mention_key(route: &Route, uri: &str) -> u128 {
    digest([route.agent.tenant_name(), route.agent.name(), uri])
}

/// Makes sure that each resource named in a server's result leads back to that server.
pub async fn expose_links(route: &Route, server: &str, result: &mut EditableResult) {
    let may_have_links = |name| {
        let blocks = result.get(name).map(Json::as_str);
        blocks.is_some_and(|blocks| blocks.contains("\"resource"))
    };
    if route.only.is_some() || !(may_have_links("content") || may_have_links("messages")) {
        return;
    }
    let listings = Box::pin(route.listings()).await.unwrap_or_default();
    let Some(listing) = listings
        .iter()
        .find(|listing| listing.server().as_str() == server)
    else {
        return;
    };
    // This server serves no resources, so its links are for the host to fetch by itself.
    if !has_resources(listing) {
        return;
    }
    let expose = |holder: Object| {
        let uri = claim(route, &listings, listing.server(), &holder.string("uri")?)?;
        Some(holder.with("uri", Json::of(&uri)))
    };
    result.edit_blocks(|block| match block.string("type")?.as_str() {
        "resource_link" => expose(block),
        "resource" => {
            let resource = expose(block.object("resource")?)?;
            Some(block.with("resource", resource.into()))
        }
        _ => None,
    });
}

/// The qualified form of `uri`, unless it can stand for `server`'s resource as it is.
fn claim(
    route: &Route,
    listings: &[Arc<ServerListing>],
    server: &ServerName,
    uri: &str,
) -> Option<String> {
    let owners = find_owners(route, listings, uri);
    if owners.is_empty() {
        route.service.mentions.add(mention_key(route, uri), server);
    }
    // A page on the web is the same whoever names it, and has to stay a link to that page.
    let is_on_web = uri.starts_with("https://") || uri.starts_with("http://");
    let is_clash = !is_on_web && owners.iter().any(|owner| *owner != server);
    (is_clash || looks_qualified(uri)).then(|| qualify(server, uri))
}

fn servers_where(
    listings: &[Arc<ServerListing>],
    holds: impl Fn(&ServerListing) -> bool,
) -> Vec<&ServerName> {
    let listings = listings.iter().filter(|listing| holds(listing));
    listings.map(|listing| listing.server()).collect()
}

fn has_resources(listing: &ServerListing) -> bool {
    let declared = listing
        .info()
        .and_then(|info| Object::parse(&info.capabilities).ok());
    declared.is_some_and(|declared| declared.object("resources").is_some())
}

/// The host has to choose. Trying each server would leak one's URIs to the others, and might return
/// the wrong resource.
fn ambiguous(uri: &str, servers: &[&ServerName], is_guess: bool) -> RpcError {
    let choices: Vec<_> = servers.iter().map(|server| qualify(server, uri)).collect();
    let (code, finding) = match is_guess {
        true => (RpcError::RESOURCE_NOT_FOUND, "no server lists"),
        false => (RpcError::INVALID_PARAMS, "several servers have"),
    };
    let message = format!(
        "{finding} the resource `{}`; to ask one of them, use {}",
        excerpt(uri, 200),
        excerpt(&choices.join(" or "), 2000)
    );
    RpcError::new(code, message).with_data(json!({"uri": uri, "choices": choices}))
}
