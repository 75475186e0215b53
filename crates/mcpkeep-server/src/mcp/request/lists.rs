//! Listing tools, prompts, resources and templates, from the cached listings.

use mcpkeep::protocol::Object;
use mcpkeep::{Entry, Json, ListKind, Result};

use super::{Reply, Request};
use crate::compat::errors;
use crate::mcp::first_listing;
use crate::mcp::resources;

pub(super) async fn list(request: &Request, kind: ListKind, params: &Object) -> Reply {
    if params
        .string("cursor")
        .is_some_and(|cursor| !cursor.is_empty())
    {
        let message = "this cursor is not ours: every list has a single page";
        return Err(errors::invalid_params(message));
    }
    let items = items(request, kind).await.map_err(errors::ours)?;
    // A handshake may have declared a capability that the server turned out to lack. Such a host
    // gets an empty list, and only a stateless host an error.
    if request.session.is_none() && !request.route.has(kind.capability()).await {
        return Err(errors::method_not_found(kind.method()));
    }
    Ok(Object::new().with(kind.field(), Json::array(&items)).into())
}

async fn items(request: &Request, kind: ListKind) -> Result<Vec<Json>> {
    let route = &request.route;
    let mut known_lists = match &request.session {
        Some(session) => Some(session.known_lists.lock().await),
        None => None,
    };
    first_listing::wait(route).await?;
    route
        .agent
        .gateway()
        .refresh(kind, route.only.as_ref())
        .await;
    // Taken first, so that a change in between is announced rather than missed.
    if let Some(known_lists) = &mut known_lists {
        known_lists[kind as usize] = route.fingerprints().await?[kind as usize];
    }
    let listings = route
        .listings_for(kind, &request.caller.capabilities)
        .await?;
    let entries = listings.iter().flat_map(|listing| listing.entries(kind));
    Ok(match kind {
        _ if route.only.is_some() => entries.map(Entry::original).cloned().collect(),
        ListKind::Tools => route.toolset().definitions().await?,
        ListKind::Prompts => entries.map(Entry::definition).collect(),
        _ => resources::exposed_list(&listings, kind),
    })
}
