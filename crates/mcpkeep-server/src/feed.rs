//! What a host hears outside its calls: list changes, resource updates and stray logs.

use std::collections::HashMap;
use std::time::Duration;

use mcpkeep::protocol::{Notification, Notifications, Object, RpcError, Subscription, meta};
use mcpkeep::{Json, ListKind, ServerName};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::bridge::errors;
use crate::outbox::Outbox;
use crate::resources::Location;
use crate::route::{Fingerprints, Route};

/// Changes that follow one another this closely are announced as one.
const DEBOUNCE: Duration = Duration::from_millis(50);
pub(crate) const MAX_SUBSCRIPTIONS: usize = 1024;

/// The lists as a host last had them, or heard of them. A list holds the lock while it is made, so
/// that what it is about to deliver is not announced as well.
pub(crate) type Told = tokio::sync::Mutex<Fingerprints>;

/// A host's resource subscriptions, by the URI that it gave.
#[derive(Default)]
pub(crate) struct Subscriptions(Mutex<HashMap<String, (Location, Subscription)>>);

impl Subscriptions {
    pub async fn add(&self, route: &Route, uri: &str) -> Result<(), RpcError> {
        let location = route.locate(uri).await.map_err(errors::ours)??;
        let subscribing = route
            .agent
            .subscribe(location.server.as_str(), &location.uri);
        let subscription = subscribing.await.map_err(errors::ours)??;
        let mut held = self.0.lock();
        if held.len() >= MAX_SUBSCRIPTIONS && !held.contains_key(uri) {
            return Err(too_many_subscriptions());
        }
        held.insert(uri.to_owned(), (location, subscription));
        Ok(())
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

/// One stream of such notifications.
pub(crate) struct Feed<'a> {
    pub route: &'a Route,
    pub out: &'a Outbox,
    pub told: &'a Told,
    pub kinds: &'a [ListKind],
    pub subscriptions: &'a Subscriptions,
    /// The id of the `subscriptions/listen` request, in the stateless era.
    pub subscription_id: Option<&'a Json>,
}

impl Feed<'_> {
    /// Runs until the endpoint closes. `wants` picks among the notifications of other kinds.
    pub async fn run(&self, heard: Notifications, wants: impl Fn(&Notification) -> bool) {
        tokio::select! {
            () = self.announce_changes() => {}
            () = self.pass_on(heard, wants) => {}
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
        let mut changes = self.route.agent.changes();
        loop {
            for method in self.take_changes().await {
                self.send(Notification::new(method, Object::new())).await;
            }
            changes.next().await;
            sleep(DEBOUNCE).await;
        }
    }

    async fn take_changes(&self) -> Vec<&'static str> {
        let mut told = self.told.lock().await;
        let Ok(now) = self.route.fingerprints().await else {
            return Vec::new();
        };
        let before = std::mem::replace(&mut *told, now);
        let changed = |kind: &&ListKind| before[**kind as usize] != now[**kind as usize];
        let changed = self.kinds.iter().filter(changed);
        let mut methods: Vec<_> = changed.map(|kind| kind.changed_method()).collect();
        methods.dedup();
        methods
    }

    async fn pass_on(&self, mut heard: Notifications, wants: impl Fn(&Notification) -> bool) {
        while let Some((server, mut notification)) = heard.next().await {
            if notification.method == "notifications/resources/updated" {
                let updated = notification.params.string("uri").unwrap_or_default();
                match self.subscriptions.exposed(&server, &updated) {
                    None => continue,
                    Some(uri) if uri == updated => {}
                    Some(uri) => notification.params.set("uri", Json::of(&uri)),
                }
            } else if !self.route.includes(&server) || !wants(&notification) {
                continue;
            }
            self.send(notification).await;
        }
    }
}
