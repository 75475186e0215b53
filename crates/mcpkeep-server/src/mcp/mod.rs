//! Answering a host's MCP requests, whatever the transport.
//!
//! A transport makes a [`request::Request`] for each request that it reads. [`route::Route`] says
//! which agent or server the host is connected to, [`session::Session`] is the state of a handshake
//! host, and [`Service`] is what all hosts share.

pub(crate) mod feed;
mod first_listing;
pub(crate) mod in_flight;
pub(crate) mod outbox;
mod questions;
pub(crate) mod request;
pub(crate) mod resources;
pub(crate) mod route;
pub(crate) mod session;

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::{Agent, Manager, Toolset};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::first_listing::FirstListings;
use self::request::{HeldTasks, SuspendedCalls};
use self::resources::Mentions;
use crate::access::keys::ApiKeys;
use crate::cluster::ReplicaBus;
use crate::telemetry::Telemetry;

/// An endpoint's settings. The public builder methods describe each.
#[derive(Clone)]
pub(crate) struct Config {
    pub manager: Manager,
    pub toolset: Arc<dyn Fn(&Agent) -> Toolset + Send + Sync>,
    pub max_message_bytes: usize,
    pub first_list_wait: Duration,
    pub sign_in_wait: Duration,
    pub input_wait: Duration,
    pub max_suspended_calls: usize,
    pub telemetry: Telemetry,
}

/// What all hosts share while an endpoint serves.
pub(crate) struct Service {
    pub config: Config,
    pub keys: ApiKeys,
    pub bus: Arc<ReplicaBus>,
    first_listings: FirstListings,
    mentions: Mentions,
    pub suspended: SuspendedCalls,
    held_tasks: HeldTasks,
    /// What shutdown waits for: connections, and calls whose hosts wait on another replica.
    pub tasks: TaskTracker,
    /// Cancelled at shutdown. It ends whatever waits for a host, but not calls under way.
    pub closing: CancellationToken,
}

impl Service {
    pub fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self {
            config: config.clone(),
            keys: ApiKeys::new(&config.manager),
            bus: ReplicaBus::new(&config.manager),
            first_listings: FirstListings::default(),
            mentions: Mentions::default(),
            suspended: SuspendedCalls::new(
                config.manager.db().random_id(),
                config.max_suspended_calls,
            ),
            held_tasks: HeldTasks::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        })
    }
}
