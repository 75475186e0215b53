//! An endpoint's settings, and what its hosts share while it runs.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::{Agent, Manager, Toolset};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::first_listing::FirstListings;
use crate::request::ParkedCalls;
use crate::resources::Mentions;
use crate::telemetry::{Readiness, Telemetry};

/// How agents are served, whatever carries the messages.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) manager: Manager,
    pub(crate) toolset: Arc<dyn Fn(&Agent) -> Toolset + Send + Sync>,
    pub(crate) max_message_bytes: usize,
    pub(crate) first_list_wait: Duration,
    pub(crate) sign_in_wait: Duration,
    pub(crate) input_wait: Duration,
    pub(crate) max_parked_calls: usize,
    pub(crate) telemetry: Telemetry,
}

impl Endpoint {
    /// Serves this manager's agents, with the defaults.
    pub fn new(manager: Manager) -> Self {
        Self {
            manager,
            toolset: Arc::new(Agent::toolset),
            max_message_bytes: 32 << 20,
            first_list_wait: Duration::from_secs(5),
            sign_in_wait: Duration::from_secs(45),
            input_wait: Duration::from_secs(10 * 60),
            max_parked_calls: 256,
            telemetry: Telemetry::default(),
        }
    }

    /// Decides which tools a model sees. It may run for every request, so keep it cheap.
    #[must_use]
    pub fn toolset(mut self, of: impl Fn(&Agent) -> Toolset + Send + Sync + 'static) -> Self {
        self.toolset = Arc::new(of);
        self
    }

    /// The largest message that a host may send. The default is 32 MiB.
    #[must_use]
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.max_message_bytes = bytes;
        self
    }

    /// How long lists wait, once, for a server that has never been listed. The default is 5 s.
    #[must_use]
    pub fn first_list_wait(mut self, wait: Duration) -> Self {
        self.first_list_wait = wait;
        self
    }

    /// How long a call waits for a host to answer our offer of a sign-in link. The default is 45 s,
    /// less than hosts commonly allow a call.
    #[must_use]
    pub fn sign_in_wait(mut self, wait: Duration) -> Self {
        self.sign_in_wait = wait;
        self
    }

    /// How long a stateless host has to come back after `input_required`. The default is 10 minutes.
    #[must_use]
    pub fn input_wait(mut self, wait: Duration) -> Self {
        self.input_wait = wait;
        self
    }

    /// How many calls of one tenant may be held open until their stateless hosts come back with an
    /// answer. A question beyond that is refused. The default is 256.
    #[must_use]
    pub fn max_parked_calls(mut self, calls: usize) -> Self {
        self.max_parked_calls = calls;
        self
    }

    /// Where tool calls are counted, audited and traced. By default they are only counted.
    #[must_use]
    pub fn telemetry(mut self, telemetry: Telemetry) -> Self {
        self.telemetry = telemetry;
        self
    }

    pub(crate) fn start(&self) -> Arc<Service> {
        Arc::new(Service {
            endpoint: self.clone(),
            first_listings: FirstListings::default(),
            mentions: Mentions::default(),
            parked: ParkedCalls::new(self.manager.random_id(), self.max_parked_calls),
            forwarded: TaskTracker::new(),
            readiness: Readiness::default(),
            closing: CancellationToken::new(),
        })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("manager", &self.manager)
            .finish_non_exhaustive()
    }
}

/// An endpoint while it serves.
pub(crate) struct Service {
    pub endpoint: Endpoint,
    pub first_listings: FirstListings,
    pub mentions: Mentions,
    pub parked: ParkedCalls,
    /// Calls that run here for hosts that wait on other replicas.
    pub forwarded: TaskTracker,
    pub readiness: Readiness,
    /// Ends whatever would otherwise wait for a host. Calls run on.
    pub closing: CancellationToken,
}
