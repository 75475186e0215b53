//! The replica that holds a task.
//!
//! A handshake-era server may keep a task in one MCP session, and a local server keeps it in one
//! process. For as long as such a task lasts, its replica stays connected, and answers the requests
//! about it that other replicas forward.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join;
use mcpkeep_wire::Resource;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Task;
use crate::cluster::Subscriber;
use crate::mcp::outbox::Outbox;
use crate::mcp::request::forwarding::ToOwner;
use crate::mcp::request::{Request, owner};

/// Past this many, a tenant's oldest task is no longer held.
const MAX_PER_TENANT: usize = 1024;
/// What one held task counts against its tenant. Without room for that, it is not held.
const HELD_BYTES: usize = 16 << 10;
const MAX_FORWARDED: usize = 16;

#[derive(Default)]
pub(crate) struct HeldTasks(Mutex<HashMap<String, VecDeque<AbortOnDropHandle<()>>>>);

impl HeldTasks {
    /// `request` is the one that created the task.
    pub(super) fn hold(&self, request: &Request, task: Task, ttl: Duration) {
        let route = &request.route;
        let Ok(charge) = route.budget().try_charge(Resource::Lists, HELD_BYTES) else {
            return;
        };
        // An agent whose notifications are read does not go idle.
        let listening = route.agent.gateway().notifications().count();
        let subscriber = task
            .holder
            .as_ref()
            .map(|(_, topic)| route.topic(topic).subscribe());
        let (host, closing) = (
            request.another(Outbox::new(route.budget()).0),
            route.service.closing.clone(),
        );
        let holding = tokio::spawn(async move {
            let _charge = charge;
            let serving = async {
                match subscriber {
                    Some(subscriber) => serve(&host, Arc::new(task), subscriber).await,
                    None => std::future::pending().await,
                }
            };
            closing
                .run_until_cancelled(timeout(ttl, join(listening, serving)))
                .await;
        });
        let mut tenants = self.0.lock();
        tenants.retain(|_, held| held.iter().any(|holding| !holding.is_finished()));
        let held = tenants
            .entry(route.agent.tenant_name().to_owned())
            .or_default();
        held.retain(|holding| !holding.is_finished());
        held.push_back(AbortOnDropHandle::new(holding));
        if held.len() > MAX_PER_TENANT {
            held.pop_front();
        }
    }
}

async fn serve(host: &Request, task: Arc<Task>, mut subscriber: Subscriber) {
    let mut running = HashMap::<String, AbortOnDropHandle<()>>::new();
    while let Some(message) = subscriber.next_published().await {
        running.retain(|_, answering| !answering.is_finished());
        match message {
            ToOwner::Task {
                reply_to,
                method,
                params,
            } if running.len() < MAX_FORWARDED => {
                let (out, notifications) = Outbox::new(host.route.budget());
                let (request, task, topic) = (host.another(out), task.clone(), reply_to.clone());
                let answering = tokio::spawn(async move {
                    let sending = super::send(&request, &method, params, &task);
                    owner::report(&request.route, &topic, None, sending, notifications).await;
                });
                running.insert(reply_to, AbortOnDropHandle::new(answering));
            }
            ToOwner::Cancel(reply_to) => drop(running.remove(&reply_to)),
            _ => {}
        }
    }
}
