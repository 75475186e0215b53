//! `subscriptions/listen`: a stateless host's stream of notifications.

use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep::protocol::{Notification, Object, RpcError, meta};
use mcpkeep::{Json, ListKind};
use tokio::time::timeout;

use super::{Reply, Request};
use crate::bridge::errors;
use crate::feed::{Feed, MAX_SUBSCRIPTIONS, Subscriptions, Told};

/// A server that takes longer is left out of the acknowledgement.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);
const RESOURCES: &str = "resourceSubscriptions";

impl Request {
    /// Replies only when the endpoint closes, which tells the host that nothing broke.
    pub(super) async fn listen(&self, params: &Object) -> Reply {
        let route = &self.route;
        let wanted = params
            .object("notifications")
            .ok_or_else(|| errors::invalid_params("`notifications` must be an object"))?;
        route.connect().await.map_err(errors::ours)?;
        let heard = route.agent.notifications();
        let told = Told::new(route.fingerprints().await.map_err(errors::ours)?);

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
            let accepted = self.subscribe_all(&subscriptions, uris).await?;
            granted.set(RESOURCES, Json::of(&accepted));
        }

        let feed = Feed {
            route,
            out: &self.out,
            told: &told,
            kinds: &kinds,
            subscriptions: &subscriptions,
            subscription_id: Some(&self.id),
        };
        let granted = Object::new().with("notifications", granted.into());
        let acknowledged = "notifications/subscriptions/acknowledged";
        feed.send(Notification::new(acknowledged, granted)).await;
        feed.run(heard, |_| false).await;
        let fields = Object::new().with(meta::SUBSCRIPTION_ID, self.id.clone());
        Ok(Object::new().with("_meta", fields.into()).into())
    }

    async fn subscribe_all(
        &self,
        subscriptions: &Subscriptions,
        uris: &Json,
    ) -> Result<Vec<String>, RpcError> {
        let uris = uris.elements().and_then(|uris| {
            let strings = uris.map(|uri| uri.string().map(String::from));
            strings
                .take(MAX_SUBSCRIPTIONS + 1)
                .collect::<Option<Vec<_>>>()
        });
        let Some(uris) = uris.filter(|uris| uris.len() <= MAX_SUBSCRIPTIONS) else {
            let message = format!("`{RESOURCES}` must be at most {MAX_SUBSCRIPTIONS} strings");
            return Err(errors::invalid_params(message));
        };
        let each = uris.into_iter().map(|uri| async move {
            let adding = timeout(SUBSCRIBE_TIMEOUT, subscriptions.add(&self.route, &uri));
            matches!(adding.await, Ok(Ok(()))).then_some(uri)
        });
        Ok(join_all(each).await.into_iter().flatten().collect())
    }
}
