//! One namespace for the resources of all of an agent's servers.
//!
//! A URI that only one server has is left alone. Where two have it, each is exposed as
//! `mcpkeep+{server}+{uri}`, which is still a URI or a template. That form is understood whether or
//! not there is a clash, so it keeps working when the clash ends.

mod listing;
mod mentions;
pub(crate) mod template;

use std::sync::Arc;

use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::text::excerpt;
use mcpkeep::{Json, ListKind, Offer, Result, ServerName};
use serde_json::json;

pub(crate) use self::listing::exposed_list;
pub(crate) use self::mentions::Mentions;
use crate::compat::{EditableResult, errors};
use crate::digest::digest;
use crate::mcp::first_listing;
use crate::mcp::route::Route;

const QUALIFIER: &str = "mcpkeep+";

fn qualify(server: &ServerName, uri: &str) -> String {
    format!("{QUALIFIER}{server}+{uri}")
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
    let mut offers = route.offers().await?;
    if let Some(rest) = uri.strip_prefix(QUALIFIER) {
        let found = rest.split_once('+').and_then(|(name, own)| {
            let offer = offers
                .iter()
                .find(|offer| offer.server().as_str() == name)?;
            Some(at(offer.server(), own, true))
        });
        return Ok(found.ok_or_else(|| errors::resource_not_found(uri)));
    }
    if find_owners(route, &offers, uri).is_empty() {
        first_listing::wait(route).await?;
        offers = route.offers().await?;
    }
    let mut owners = find_owners(route, &offers, uri);
    let is_guess = owners.is_empty();
    if is_guess {
        owners = servers_where(&offers, has_resources);
    }
    Ok(match owners[..] {
        [server] => Ok(at(server, uri, false)),
        [] => Err(errors::resource_not_found(uri)),
        _ => Err(ambiguous(uri, &owners, is_guess)),
    })
}

/// The servers that list `uri`, else those with a template for it, else the last to mention it.
fn find_owners<'a>(route: &Route, offers: &'a [Arc<Offer>], uri: &str) -> Vec<&'a ServerName> {
    let kinds = [ListKind::Resources, ListKind::Templates];
    let lists = |offer: &Offer| kinds.iter().any(|&kind| offer.find(kind, uri).is_some());
    let mut owners = servers_where(offers, lists);
    if owners.is_empty() {
        owners = servers_where(offers, |offer| {
            let mut templates = offer.entries(ListKind::Templates).iter();
            templates.any(|entry| template::matches(entry.original_name(), uri))
        });
    }
    if owners.is_empty()
        && let Some(server) = route.service.mentions.get(mention_key(route, uri))
    {
        owners = servers_where(offers, |offer| *offer.server() == server);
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
    let offers = Box::pin(route.offers()).await.unwrap_or_default();
    let Some(offer) = offers
        .iter()
        .find(|offer| offer.server().as_str() == server)
    else {
        return;
    };
    // This server serves no resources, so its links are for the host to fetch by itself.
    if !has_resources(offer) {
        return;
    }
    let expose = |holder: Object| {
        let uri = claim(route, &offers, offer.server(), &holder.string("uri")?)?;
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
fn claim(route: &Route, offers: &[Arc<Offer>], server: &ServerName, uri: &str) -> Option<String> {
    let owners = find_owners(route, offers, uri);
    if owners.is_empty() {
        route.service.mentions.add(mention_key(route, uri), server);
    }
    // A page on the web is the same whoever names it, and has to stay a link to that page.
    let is_on_web = uri.starts_with("https://") || uri.starts_with("http://");
    let is_clash = !is_on_web && owners.iter().any(|owner| *owner != server);
    (is_clash || uri.starts_with(QUALIFIER)).then(|| qualify(server, uri))
}

fn servers_where(offers: &[Arc<Offer>], holds: impl Fn(&Offer) -> bool) -> Vec<&ServerName> {
    let offers = offers.iter().filter(|offer| holds(offer));
    offers.map(|offer| offer.server()).collect()
}

fn has_resources(offer: &Offer) -> bool {
    let declared = offer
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
