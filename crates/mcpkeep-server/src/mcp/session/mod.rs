//! The state of a handshake host.
//!
//! A [`Session`] begins with a [`Handshake`]. Over HTTP it may live on several replicas, which
//! [`replication`] keeps in step.

pub(crate) mod batch;
pub(crate) mod get_stream;
mod handshake;
pub(crate) mod replication;
pub(crate) mod server_requests;
mod settings;
pub(crate) mod task_ids;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::protocol::{
    Caller, LogLevel, Malformed, Message, Notification, Object, Revision, RpcError, tasks,
};
use mcpkeep::{Json, ListKind, Result, ServerName};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::get_stream::LatestStream;
pub(crate) use self::handshake::Handshake;
use self::replication::{Broadcast, Replication, SessionEvent};
use self::server_requests::PendingRequests;
use self::settings::Settings;
use self::task_ids::TaskIds;
use crate::compat::{elicitation, errors};
use crate::digest::digest;
use crate::mcp::feed::{
    Feed, KnownLists, MAX_SUBSCRIPTIONS, Notifications, Subscriptions, too_many_subscriptions,
};
use crate::mcp::in_flight::InFlight;
use crate::mcp::outbox::Outbox;
use crate::mcp::request::meets_log_level;
use crate::mcp::route::Route;

const MAX_ELICITATIONS: usize = 64;
const MAX_STORED_TASKS: usize = 64;
/// A slow store holds up a session's first request on a replica for no longer than this.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    pub route: Arc<Route>,
    pub revision: Revision,
    pub in_flight: InFlight,
    pub known_lists: KnownLists,
    pub task_ids: TaskIds,
    /// Cancelled when the host ends the session, or the endpoint closes.
    pub ended: CancellationToken,
    /// Counts the requests and streams that use it.
    pub users: TaskTracker,
    /// Identifies this replica among those that have the session.
    name: String,
    /// `None` on a byte stream, whose session no other process sees.
    replication: Option<Replication>,
    settings: watch::Sender<Settings>,
    /// The subscriptions in `settings` that this replica has made with its servers.
    subscriptions: Subscriptions,
    stream: Mutex<LatestStream>,
    caller: Mutex<Caller>,
    pending: Mutex<PendingRequests>,
    /// The latest URL elicitations that this host was sent. Only it is told when they complete.
    url_requests: Mutex<VecDeque<u128>>,
}

impl Session {
    pub fn new(
        route: Arc<Route>,
        handshake: &Handshake,
        in_flight: InFlight,
        replication: Option<Replication>,
    ) -> Arc<Self> {
        let mut caller = Caller::new(handshake.capabilities(&route));
        // Many hosts show logs and never set a level.
        caller.log_level = Some(LogLevel::INFO);
        // A host on a byte stream cancels its calls, and cannot vanish without ending the stream.
        caller.has_own_deadline = replication.is_none();
        Arc::new(Self {
            revision: handshake.revision,
            in_flight,
            known_lists: KnownLists::new(handshake.lists),
            task_ids: TaskIds::default(),
            users: TaskTracker::new(),
            subscriptions: Subscriptions::default(),
            ended: route.service.closing.child_token(),
            caller: Mutex::new(caller),
            pending: Mutex::default(),
            name: route.manager().db().random_id(),
            replication,
            settings: watch::Sender::default(),
            stream: Mutex::default(),
            url_requests: Mutex::default(),
            route,
        })
    }

    pub fn caller(&self) -> Caller {
        self.caller.lock().clone()
    }

    /// Only this revision has batches.
    pub fn takes_batches(&self) -> bool {
        self.revision == Revision::V2025_03_26
    }

    /// Takes a notification or a response from the host. Fails if it is meant for another replica,
    /// and cannot be passed on.
    pub async fn receive(&self, message: Result<Message, Malformed>) -> Result<()> {
        match message {
            Ok(Message::Notification(notification)) => self.on_notification(notification).await,
            Ok(Message::Response { id, result }) => {
                server_requests::on_answer(self, id, result).await
            }
            // The server must not be left waiting for a response that cannot be read.
            Err(malformed) if malformed.is_response => {
                server_requests::on_answer(self, malformed.id, Err(malformed.error)).await
            }
            _ => Ok(()),
        }
    }

    async fn on_notification(&self, notification: Notification) -> Result<()> {
        let Notification { method, mut params } = notification;
        match method.as_str() {
            "notifications/cancelled" if !self.in_flight.cancel(&params) => {
                params.retain(|member, _| member == "requestId");
                self.broadcast(SessionEvent::Cancelled(params)).await
            }
            "notifications/roots/list_changed" => {
                self.route.agent.gateway().roots_changed().await;
                self.broadcast(SessionEvent::RootsChanged).await
            }
            _ => {
                let (notification, host) = (Notification { method, params }, self.caller());
                self.route
                    .notify(notification, Some(&host.capabilities))
                    .await;
                Ok(())
            }
        }
    }

    /// Sends what belongs to no call, until the session ends.
    pub async fn feed(&self, incoming: Notifications, out: &Outbox) {
        let feed = Feed {
            route: &self.route,
            out,
            known_lists: &self.known_lists,
            kinds: &ListKind::ALL,
            subscriptions: &self.subscriptions,
            subscription_id: None,
        };
        let feeding = feed.run(incoming, |server, notification| {
            self.wants(server, notification)
        });
        self.ended.run_until_cancelled(feeding).await;
    }

    fn wants(&self, server: &ServerName, notification: &mut Notification) -> bool {
        let is_about_task = task_ids::is_status(&notification.method)
            || tasks::related(&notification.params).is_some();
        if is_about_task && !self.task_ids.expose(server.as_str(), notification) {
            return false;
        }
        let Notification { method, params } = notification;
        match method.as_str() {
            "notifications/message" => {
                let least = self.caller.lock().log_level;
                meets_log_level(params, least)
            }
            "notifications/elicitation/complete" => elicitation_key(params)
                .is_some_and(|url_request| self.url_requests.lock().contains(&url_request)),
            _ => is_about_task || self.route.only.is_some(),
        }
    }

    /// Stores a new task's id in the background, so that any replica can list it.
    pub fn store_task(self: &Arc<Self>, id: String) {
        let session = self.clone();
        self.route.service.tasks.spawn(async move {
            let storing = session.change(|settings| {
                settings.tasks.push(id.clone());
                let surplus = settings.tasks.len().saturating_sub(MAX_STORED_TASKS);
                settings.tasks.drain(..surplus);
            });
            if let Some(Err(error)) = session.ended.run_until_cancelled(storing).await {
                tracing::debug!(%error, "a task is listed only by the replica that created it");
            }
        });
    }

    /// The ids of the tasks that were created in this session, on any replica.
    pub fn tasks(&self) -> Vec<String> {
        let (mut all, mut here) = (self.settings.borrow().tasks.clone(), self.task_ids.all());
        here.retain(|id| !all.contains(id));
        all.append(&mut here);
        all
    }

    pub fn remember_elicitation(&self, params: &Object) {
        let mut url_requests = self.url_requests.lock();
        url_requests.extend(elicitation_key(params));
        if url_requests.len() > MAX_ELICITATIONS {
            url_requests.pop_front();
        }
    }

    /// Gives a URL elicitation the id that revision 2025-11-25 requires.
    fn give_elicitation_id(&self, params: &mut Object) {
        if params.get(elicitation::ELICITATION_ID).is_none() {
            let id = self.route.manager().db().random_id();
            params.set(elicitation::ELICITATION_ID, Json::of(&id));
        }
        self.remember_elicitation(params);
    }

    pub async fn set_log_level(&self, level: LogLevel) -> Result<()> {
        self.change(|settings| settings.log_level = Some(level.as_str().to_owned()))
            .await
    }

    /// Subscribes from this replica even if another has the stream, to learn whether the server
    /// refuses.
    pub async fn subscribe(&self, uri: &str) -> Result<(), RpcError> {
        self.subscriptions.add(&self.route, uri).await?;
        let changing = self.change(|settings| {
            if settings.subscriptions.len() < MAX_SUBSCRIPTIONS {
                settings.subscriptions.insert(uri.to_owned());
            }
        });
        let changed = changing.await;
        let is_wanted = self.keep_if_wanted(uri);
        changed.map_err(errors::ours)?;
        is_wanted.then_some(()).ok_or_else(too_many_subscriptions)
    }

    pub async fn unsubscribe(&self, uri: &str) -> Result<()> {
        self.change(|settings| _ = settings.subscriptions.remove(uri))
            .await
    }

    /// Ends the session, its calls and its stream.
    pub async fn delete(&self) -> Result<()> {
        let deleting = self.change(|settings| {
            settings.subscriptions.clear();
            settings.is_deleted = true;
        });
        deleting.await
    }

    pub fn is_deleted(&self) -> bool {
        self.settings.borrow().is_deleted
    }

    /// Drops a subscription that has just been made, if the host has unsubscribed meanwhile.
    fn keep_if_wanted(&self, uri: &str) -> bool {
        let is_wanted = self.settings.borrow().subscriptions.contains(uri);
        if !is_wanted {
            self.subscriptions.remove(uri);
        }
        is_wanted
    }

    fn adopt(&self, newer: Settings) {
        self.settings.send_if_modified(|known| {
            if newer.version <= known.version {
                return false;
            }
            for uri in known.subscriptions.difference(&newer.subscriptions) {
                self.subscriptions.remove(uri);
            }
            if let Some(level) = newer.log_level.as_deref().and_then(LogLevel::parse) {
                self.caller.lock().log_level = Some(level);
            }
            if newer.is_deleted {
                self.ended.cancel();
                self.in_flight.cancel_all();
            }
            *known = newer;
            true
        });
    }

    /// Returns once the settings that other replicas were given are known, or cannot be read now.
    pub async fn catch_up(&self) {
        if let Some(Replication { is_loaded, .. }) = &self.replication
            && !is_loaded.is_cancelled()
        {
            let _ = Box::pin(timeout(FIRST_READ_TIMEOUT, is_loaded.cancelled())).await;
            is_loaded.cancel();
        }
    }

    /// Makes the change on every replica, or fails and makes it on none.
    async fn change(&self, edit: impl Fn(&mut Settings) + Sync) -> Result<()> {
        let changed = match &self.replication {
            None => self.settings.borrow().edited(edit),
            Some(replication) => {
                let editing = replication
                    .topic
                    .edit_retained(replication.expires_at, move |retained| {
                        Json::of(&Settings::read(retained).edited(&edit)).to_string()
                    });
                Settings::read(Some(&editing.await?))
            }
        };
        self.adopt(changed);
        Ok(())
    }

    async fn broadcast(&self, event: SessionEvent) -> Result<()> {
        let Some(replication) = &self.replication else {
            return Ok(());
        };
        let from = self.name.clone();
        replication.topic.publish(&Broadcast { from, event }).await
    }
}

fn elicitation_key(params: &Object) -> Option<u128> {
    Some(digest([params
        .string(elicitation::ELICITATION_ID)?
        .as_str()]))
}
