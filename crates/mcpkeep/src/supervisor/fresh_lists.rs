//! What a connected server offers now, for the cases in which its cached lists may be wrong.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_wire::{Capabilities, ListKind, ServerInfo};
use tokio::time::timeout;

use super::listing::RawLists;
use super::{ServerListing, Supervisor, lists};
use crate::db::slot;

/// After this long the cached list is used, and the new one is announced when it comes.
const REFRESH_WAIT: Duration = Duration::from_secs(1);

/// Lists again each of these servers whose list is stale. It connects none.
pub(crate) async fn refresh(servers: impl IntoIterator<Item = Arc<Supervisor>>, kind: ListKind) {
    let start = |server: Arc<Supervisor>| {
        let active = server
            .connection()
            .filter(|active| active.connection.is_stale(kind))?;
        // A listing that is under way has been waited for already.
        drop(active.last_listing[slot(kind)].try_lock().ok()?);
        Some(server.clone().env().spawn_until_closed(async move {
            if lists::relist(&server, &active, kind).await.is_err() {
                active.request_check();
            }
        }))
    };
    let listings: Vec<_> = servers.into_iter().filter_map(start).collect();
    if !listings.is_empty() {
        let _ = timeout(REFRESH_WAIT, join_all(listings)).await;
    }
}

/// The listing as this client is shown it. A server may list other things in another era, or for
/// other capabilities, so it is asked unless the cached list was made for such a client.
pub(crate) async fn listing_for(
    server: &Supervisor,
    kind: ListKind,
    client: &Capabilities,
    wait: Duration,
) -> Arc<ServerListing> {
    let client = server.agent.host.with_handler(client);
    let asking = async {
        server.settled().await;
        let active = server.connection()?;
        let connection = Some(&active.connection).filter(|it| !it.was_listed_for(kind, &client))?;
        let list = connection.list_for(kind, &client, wait).await.ok()?;
        let (cached, budget) = (server.listing().raw().cloned()?, &server.agent.budget);
        let mut lists = cached.lists.clone();
        lists[slot(kind)] = server.services.lists.share(kind, list, budget).ok()?;
        let raw = RawLists::new(cached.dialect, cached.server.clone(), lists, budget).ok()?;
        let settings = &server.services.settings;
        Some(server.intent().listing(&server.name, Some(raw), settings))
    };
    let own = timeout(wait, Box::pin(asking)).await.ok().flatten();
    own.unwrap_or_else(|| server.listing())
}

/// What the server says about itself to this client, and whether it does so in the stateless era.
/// This waits for a first connection only if the cached answer may be from the wrong era.
pub(crate) async fn server_for(
    server: &Supervisor,
    client: &Capabilities,
    wait: Duration,
) -> Option<(ServerInfo, bool)> {
    let client = server.agent.host.with_handler(client);
    let cached = server.listing().raw().cloned()?;
    let asking = async {
        if cached.dialect.may_differ_for(&client) {
            server.settled().await;
        }
        server
            .connection()?
            .connection
            .server_for(&client)
            .await
            .ok()
    };
    let told = timeout(wait, Box::pin(asking)).await.ok().flatten();
    told.or_else(|| {
        Some((
            cached.server.clone(),
            cached.dialect.revision.is_stateless(),
        ))
    })
}
