//! Notifications that belong to no call: list changes, resource updates and log messages.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use mcpkeep::protocol::{Notification, Object, RpcError, Subscription, meta};
use mcpkeep::{Json, ListKind, ServerName};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::compat::errors;
use crate::mcp::outbox::Outbox;
use crate::mcp::resources::{self, Location};
use crate::mcp::route::{Fingerprints, Route};

/// Changes that follow one another this closely are announced as one.
const DEBOUNCE: Duration = Duration::from_millis(50);
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);
const SUBSCRIBED_AT_ONCE: usize = 8;
pub(crate) const MAX_SUBSCRIPTIONS: usize = 1024;

/// What the agent's servers send outside calls.
pub(crate) type Notifications = BoxStream<'static, (ServerName, Notification)>;

/// The fingerprints of the lists that a host last fetched or was notified of. A list request holds
/// the lock while it runs, so that a change which it delivers is not announced as well.
pub(crate) type KnownLists = tokio::sync::Mutex<Fingerprints>;

/// A host's resource subscriptions, by the URI that it gave.
#[derive(Default)]
pub(crate) struct Subscriptions(Mutex<HashMap<String, (Location, Subscription)>>);

impl Subscriptions {
    pub async fn add(&self, route: &Route, uri: &str) -> Result<(), RpcError> {
        let location = resources::locate(route, uri)
            .await
            .map_err(errors::ours)??;
        let subscribing = route
            .agent
            .gateway()
            .subscribe(location.server.as_str(), &location.uri);
        let subscription = subscribing.await.map_err(errors::ours)??;
        let mut held = self.0.lock();
        if held.len() >= MAX_SUBSCRIPTIONS && !held.contains_key(uri) {
            return Err(too_many_subscriptions());
        }
        held.insert(uri.to_owned(), (location, subscription));
        Ok(())
    }

    /// Subscribes to several at a time, and returns those that succeeded in time.
    pub async fn add_all<'a>(&self, route: &Route, uris: &'a [String]) -> Vec<&'a String> {
        let adding = stream::iter(0..uris.len()).for_each_concurrent(SUBSCRIBED_AT_ONCE, |index| {
            self.add(route, &uris[index]).map(drop)
        });
        let _ = timeout(SUBSCRIBE_TIMEOUT, adding).await;
        uris.iter().filter(|uri| self.has(uri)).collect()
    }

    pub fn has(&self, uri: &str) -> bool {
        self.0.lock().contains_key(uri)
    }

    pub fn remove(&self, uri: &str) {
        self.0.lock().remove(uri);
    }

    /// The host's name for an updated resource, which may be a part of one that it subscribed to.
    fn exposed(&self, server: &ServerName, updated: &str) -> Option<String> {
        let held = self.0.lock();
        let locations = held.values().map(|(location, _)| location);
        let covering = locations
            .filter(|location| location.server == *server && location.covers(updated))
            .max_by_key(|location| location.uri.len())?;
        Some(covering.expose(updated))
    }
}

pub(crate) fn too_many_subscriptions() -> RpcError {
    let message = format!("a host may have {MAX_SUBSCRIPTIONS} subscriptions");
    RpcError::new(RpcError::INTERNAL_ERROR, message)
}

/// Sends one host its notifications.
pub(crate) struct Feed<'a> {
    pub route: &'a Route,
    pub out: &'a Outbox,
    pub known_lists: &'a KnownLists,
    pub kinds: &'a [ListKind],
    pub subscriptions: &'a Subscriptions,
    /// The id of the `subscriptions/listen` request of a stateless host.
    pub subscription_id: Option<&'a Json>,
}

impl Feed<'_> {
    /// Runs until the endpoint closes. `wants` picks among the notifications of other kinds, and may
    /// rewrite them.
    pub async fn run(
        &self,
        incoming: Notifications,
        wants: impl Fn(&ServerName, &mut Notification) -> bool,
    ) {
        tokio::select! {
            () = self.announce_changes() => {}
            () = self.pass_on(incoming, wants) => {}
            () = self.route.service.closing.cancelled() => {}
        }
    }

    pub async fn send(&self, mut notification: Notification) {
        if let Some(id) = self.subscription_id {
            let fields = notification.params.object("_meta").unwrap_or_default();
            let fields = fields.with(meta::SUBSCRIPTION_ID, id.clone());
            notification.params.set("_meta", fields.into());
        }
        self.out.send(notification).await;
    }

    async fn announce_changes(&self) {
        let mut changes = self.route.agent.gateway().changes();
        loop {
            for method in self.take_changes().await {
                self.send(Notification::new(method, Object::new())).await;
            }
            changes.next().await;
            sleep(DEBOUNCE).await;
        }
    }

    async fn take_changes(&self) -> Vec<&'static str> {
        let mut known_lists = self.known_lists.lock().await;
        let Ok(now) = self.route.fingerprints().await else {
            return Vec::new();
        };
        let before = std::mem::replace(&mut *known_lists, now);
        let changed = |kind: &&ListKind| before[**kind as usize] != now[**kind as usize];
        let changed = self.kinds.iter().filter(changed);
        let mut methods: Vec<_> = changed.map(|kind| kind.changed_method()).collect();
        methods.dedup();
        methods
    }

    async fn pass_on(
        &self,
        mut incoming: Notifications,
        wants: impl Fn(&ServerName, &mut Notification) -> bool,
    ) {
        while let Some((server, mut notification)) = incoming.next().await {
            if notification.method == "notifications/resources/updated" {
                let updated = notification.params.string("uri").unwrap_or_default();
                match self.subscriptions.exposed(&server, &updated) {
                    None => continue,
                    Some(uri) if uri == updated => {}
                    Some(uri) => notification.params.set("uri", Json::of(&uri)),
                }
            } else if !self.route.includes(&server) || !wants(&server, &mut notification) {
                continue;
            }
            self.send(notification).await;
        }
    }
}
