//! What we keep for a host of the handshake era.

mod asking;
mod batch;
mod settings;
mod sharing;
mod streaming;

use std::collections::VecDeque;
use std::sync::Arc;

use mcpkeep::protocol::{
    Caller, Capabilities, LogLevel, Notification, Notifications, Object, Revision, RpcError,
};
use mcpkeep::{Json, ListKind, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::asking::OpenQuestions;
pub(crate) use self::batch::{Batch, batch_refused};
use self::settings::Settings;
use self::sharing::News;
pub(crate) use self::sharing::Sharing;
use self::streaming::LatestStream;
use crate::bridge::{errors, questions};
use crate::digest::digest;
use crate::feed::{Feed, Subscriptions, Told};
use crate::in_flight::InFlight;
use crate::outbox::Outbox;
use crate::route::{Fingerprints, Route};

const MAX_REMEMBERED_VISITS: usize = 64;

/// What a handshake settled. It is enough to take the MCP session up again in another process.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub lists: Fingerprints,
}

impl Terms {
    /// Reads the parameters of `initialize`.
    pub async fn settle(route: &Route, params: &Object) -> Result<Self, RpcError> {
        let Some(wanted) = params.string("protocolVersion") else {
            return Err(errors::invalid_params("`protocolVersion` must be a string"));
        };
        let known = Revision::parse(&wanted).filter(|revision| !revision.is_stateless());
        let declared = params.get("capabilities");
        Ok(Self {
            revision: known.unwrap_or(Revision::LATEST_HANDSHAKE),
            capabilities: declared.map(Capabilities::relayable).unwrap_or_default(),
            lists: route.fingerprints().await.map_err(errors::ours)?,
        })
    }
}

pub(crate) struct Session {
    pub route: Arc<Route>,
    pub revision: Revision,
    pub in_flight: InFlight,
    pub told: Told,
    /// Cancelled when the host ends the session, or the endpoint closes.
    pub ended: CancellationToken,
    /// Tells this replica's part of the session from the others'.
    name: String,
    /// `None` on a byte stream, whose session no other process sees.
    sharing: Option<Sharing>,
    settings: watch::Sender<Settings>,
    /// Those of the settings that this replica has made with its servers.
    subscriptions: Subscriptions,
    stream: Mutex<LatestStream>,
    caller: Mutex<Caller>,
    questions: OpenQuestions,
    /// The latest URL elicitations that this host was sent, whose completion is its business alone.
    visits: Mutex<VecDeque<u128>>,
}

impl Session {
    pub fn new(
        route: Arc<Route>,
        terms: Terms,
        in_flight: InFlight,
        sharing: Option<Sharing>,
    ) -> Arc<Self> {
        let name = route.manager().random_id();
        let mut caller = Caller::new(terms.capabilities);
        // Many hosts show logs and never set a level.
        caller.log_level = Some(LogLevel::INFO);
        Arc::new(Self {
            revision: terms.revision,
            in_flight,
            told: Told::new(terms.lists),
            subscriptions: Subscriptions::default(),
            ended: route.service.closing.child_token(),
            caller: Mutex::new(caller),
            questions: OpenQuestions::new(name.clone()),
            name,
            sharing,
            settings: watch::Sender::default(),
            stream: Mutex::default(),
            visits: Mutex::default(),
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

    /// Fails if other replicas should hear of it, and cannot.
    pub async fn on_notification(&self, notification: Notification) -> Result<()> {
        let Notification { method, mut params } = notification;
        match method.as_str() {
            "notifications/cancelled" if !self.in_flight.cancel(&params) => {
                params.retain(|member, _| member == "requestId");
                self.tell_replicas(News::Cancelled(params)).await
            }
            "notifications/roots/list_changed" => {
                self.route.agent.roots_changed().await;
                self.tell_replicas(News::RootsChanged).await
            }
            _ => Ok(()),
        }
    }

    /// Sends what belongs to no call, until the session ends.
    pub async fn feed(&self, heard: Notifications, out: &Outbox) {
        let feed = Feed {
            route: &self.route,
            out,
            told: &self.told,
            kinds: &ListKind::ALL,
            subscriptions: &self.subscriptions,
            subscription_id: None,
        };
        let feeding = feed.run(heard, |notification| self.wants(notification));
        self.ended.run_until_cancelled(feeding).await;
    }

    fn wants(&self, Notification { method, params }: &Notification) -> bool {
        match method.as_str() {
            "notifications/message" => {
                let least = self.caller.lock().log_level;
                crate::request::is_loud_enough(params, least)
            }
            "notifications/elicitation/complete" => {
                visit_key(params).is_some_and(|visit| self.visits.lock().contains(&visit))
            }
            _ => false,
        }
    }

    pub fn remember_visit(&self, params: &Object) {
        let mut visits = self.visits.lock();
        visits.extend(visit_key(params));
        if visits.len() > MAX_REMEMBERED_VISITS {
            visits.pop_front();
        }
    }

    /// Gives a URL elicitation the id that this era demands.
    fn name_visit(&self, params: &mut Object) {
        if params.get(questions::VISIT_ID).is_none() {
            let id = self.route.manager().random_id();
            params.set(questions::VISIT_ID, Json::of(&id));
        }
        self.remember_visit(params);
    }
}

fn visit_key(params: &Object) -> Option<u128> {
    Some(digest([params.string(questions::VISIT_ID)?.as_str()]))
}
