//! `subscriptions/listen`: a stateless host's stream of notifications.

use mcpkeep::protocol::{Notification, Object, RpcError, meta};
use mcpkeep::{Json, ListKind};

use super::{Reply, Request, server_streams};
use crate::compat::errors;
use crate::mcp::feed::{Feed, KnownLists, MAX_SUBSCRIPTIONS, Subscriptions};

pub(super) const RESOURCES: &str = "resourceSubscriptions";
pub(super) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// Replies at shutdown, or when a server ends its part. That tells the host that the stream ended
/// on purpose.
pub(super) async fn listen(request: &Request, params: &Object) -> Reply {
    let route = &request.route;
    let wanted = params
        .object("notifications")
        .ok_or_else(|| errors::invalid_params("`notifications` must be an object"))?;
    route.connect().await.map_err(errors::ours)?;
    let incoming = route.agent.gateway().notifications();
    let known_lists = KnownLists::new(route.fingerprints().await.map_err(errors::ours)?);

    let (mut granted, mut kinds) = (Object::new(), Vec::new());
    for kind in ListKind::ALL {
        let filter = format!("{}ListChanged", kind.capability());
        if wanted.get(&filter) == Some(&Json::TRUE) && route.has(kind.capability()).await {
            granted.set(&filter, Json::TRUE);
            kinds.push(kind);
        }
    }
    let subscriptions = Subscriptions::default();
    if let Some(uris) = wanted.get(RESOURCES).filter(|uris| !uris.is_null()) {
        let uris = read_strings(RESOURCES, uris)?;
        let accepted = subscriptions.add_all(route, &uris).await;
        granted.set(RESOURCES, Json::of(&accepted));
    }
    let streams = server_streams::open(request, &wanted, &mut granted).await?;

    let feed = Feed {
        route,
        out: &request.out,
        known_lists: &known_lists,
        kinds: &kinds,
        subscriptions: &subscriptions,
        subscription_id: Some(&request.id),
    };
    let granted = Object::new().with("notifications", granted.into());
    feed.send(Notification::new(ACKNOWLEDGED, granted)).await;
    let is_announcement = |method: &str| {
        route.only.is_some() && kinds.iter().any(|kind| kind.changed_method() == method)
    };
    tokio::select! {
        () = feed.run(incoming, |_, notice| is_announcement(&notice.method)) => {}
        () = server_streams::run(streams, &feed) => {}
    }
    let fields = Object::new().with(meta::SUBSCRIPTION_ID, request.id.clone());
    Ok(Object::new().with("_meta", fields.into()).into())
}

pub(super) fn read_strings(name: &str, array: &Json) -> Result<Vec<String>, RpcError> {
    let strings = array.elements().and_then(|elements| {
        let strings = elements.map(|element| element.string().map(String::from));
        strings.take(MAX_SUBSCRIPTIONS + 1).collect()
    });
    let within_limit = strings.filter(|strings: &Vec<_>| strings.len() <= MAX_SUBSCRIPTIONS);
    within_limit.ok_or_else(|| {
        let message = format!("`{name}` must be at most {MAX_SUBSCRIPTIONS} strings");
        errors::invalid_params(message)
    })
}
