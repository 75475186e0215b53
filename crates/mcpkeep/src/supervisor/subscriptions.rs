//! Subscriptions to a server's resources. They outlast any one connection.

use std::fmt;
use std::sync::Arc;

use mcpkeep_core::{Class, Result};
use mcpkeep_wire::{Charge, Resource, RpcError};

use super::connection::RETRY_BACKOFF;
use super::{ActiveConnection, AgentUser, Supervisor, demand};

/// What a subscription takes beside its URI, with the task that ends it.
const SUBSCRIPTION_BYTES: usize = 2 << 10;
/// The host's session, the supervisor, the connection and its requests each hold the URI.
const URI_COPIES: usize = 12;

/// Keeps a resource's updates coming, across reconnects, until it is dropped.
pub struct Subscription {
    supervisor: Arc<Supervisor>,
    uri: String,
    charge: Option<Charge>,
    _user: AgentUser,
}

impl Subscription {
    /// The inner error is the server's own refusal.
    pub(crate) async fn new(
        supervisor: &Arc<Supervisor>,
        uri: &str,
    ) -> Result<Result<Self, RpcError>> {
        let bytes = SUBSCRIPTION_BYTES + uri.len() * URI_COPIES;
        let charge = supervisor.agent.budget.try_charge(Resource::Lists, bytes)?;
        let active = demand::connection_for_call(supervisor).await?;
        // Counted before it is sent, so that a connection that is made meanwhile restores it.
        *supervisor
            .state
            .lock()
            .subscriptions
            .entry(uri.to_owned())
            .or_default() += 1;
        let subscription = Self {
            supervisor: supervisor.clone(),
            uri: uri.to_owned(),
            charge: Some(charge),
            _user: supervisor.agent.add_user(),
        };
        let active = supervisor.connection().unwrap_or(active);
        let _in_order = supervisor.subscribing.lock().await;
        let accepted = active.connection.subscribe(uri).await;
        Ok(accepted
            .map_err(|failure| failure.error)?
            .map(|()| subscription))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let (supervisor, uri) = (self.supervisor.clone(), std::mem::take(&mut self.uri));
        let mut state = self.supervisor.state.lock();
        match state.subscriptions.get_mut(&uri) {
            Some(count @ 2..) => return *count -= 1,
            _ => state.subscriptions.remove(&uri),
        };
        drop(state);
        let charge = self.charge.take();
        self.supervisor.env().spawn_until_closed(async move {
            let _charge = charge;
            let _in_order = supervisor.subscribing.lock().await;
            if let Some(active) = supervisor
                .connection()
                .filter(|_| !is_subscribed(&supervisor, &uri))
            {
                active.connection.unsubscribe(&uri).await;
            }
        });
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = &self.supervisor.name;
        f.debug_tuple("Subscription")
            .field(server)
            .field(&self.uri)
            .finish()
    }
}

/// Subscribes again on a new connection.
pub(super) async fn restore(supervisor: &Supervisor, active: &ActiveConnection) {
    let mut missing: Vec<String> = supervisor
        .state
        .lock()
        .subscriptions
        .keys()
        .cloned()
        .collect();
    let mut failures = 0;
    while let Some(uri) = missing.pop() {
        let in_order = supervisor.subscribing.lock().await;
        let failed = is_subscribed(supervisor, &uri)
            && matches!(Box::pin(active.connection.subscribe(&uri)).await, Err(failure) if failure.error.class() == Class::Transient);
        drop(in_order);
        if failed {
            missing.insert(0, uri);
            tokio::time::sleep(RETRY_BACKOFF.wait(failures, supervisor.env().random_number()))
                .await;
            failures += 1;
        }
    }
}

fn is_subscribed(supervisor: &Supervisor, uri: &str) -> bool {
    supervisor.state.lock().subscriptions.contains_key(uri)
}
