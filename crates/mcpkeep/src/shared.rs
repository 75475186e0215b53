//! What all parts of one manager have in common.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::{Code, Error, Timestamp, Variables, until};
use mcpkeep_store::Key;
use mcpkeep_wire::http::AddressPolicy;
use mcpkeep_wire::{InProcessServer, Wire};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::{Account, AuthFactory, OperatorClients};
use crate::elicitation::ElicitationHandler;
use crate::keys::KeyCache;
use crate::log::EventQueue;
use crate::loopback::Loopback;
use crate::mail::PostOffice;
use crate::observe::Observer;
use crate::records::{ListCache, Records};
use crate::roster::Roster;
use crate::upkeep::FeedPosition;

pub(crate) struct Shared {
    pub settings: Settings,
    pub records: Records,
    pub owns_store: bool,
    pub wire: Wire,
    pub oauth: mcpkeep_oauth::Context,
    pub process_id: String,
    pub rosters: Mutex<HashMap<(String, String), Arc<Roster>>>,
    pub accounts: Mutex<HashMap<Key, Weak<Account>>>,
    pub lists: ListCache,
    pub keys: KeyCache,
    pub events: EventQueue,
    pub loopback: Loopback,
    pub mail: PostOffice,
    pub feed: FeedPosition,
    pub clock_jumped: Notify,
    pub closing: CancellationToken,
    /// Work that shutdown waits for, such as a refresh or stopping a child.
    pub tasks: TaskTracker,
    pub runtime: Handle,
}

pub(crate) struct Settings {
    pub redirect_uri: Option<String>,
    pub client_metadata_url: Option<String>,
    /// With no final slash.
    pub connect_url: Option<String>,
    pub operator_clients: OperatorClients,
    pub answer_callbacks: bool,
    pub sign_in_ttl: Duration,
    pub lease_ttl: Duration,
    pub max_name_chars: usize,
    pub idle_after: Option<Duration>,
    pub delete_agents_after: Option<Duration>,
    pub max_tenant_servers: Option<usize>,
    pub allow_commands: bool,
    /// The store is a SQLite file that this manager opened, so no other machine has it.
    pub store_is_local: bool,
    pub untrusted_reach: AddressPolicy,
    pub variables: Variables,
    pub auth_factory: Option<Arc<dyn AuthFactory>>,
    pub elicitation: Option<Arc<dyn ElicitationHandler>>,
    pub observer: Option<Arc<dyn Observer>>,
    pub in_process: HashMap<String, Arc<dyn InProcessServer>>,
}

impl Settings {
    /// Somebody who asks gets a new link rather than one with less than this left.
    pub fn shortest_link_life(&self) -> Duration {
        self.sign_in_ttl / 20
    }
}

impl Shared {
    pub fn new(
        settings: Settings,
        records: Records,
        owns_store: bool,
        wire: Wire,
        oauth: mcpkeep_oauth::Context,
    ) -> Self {
        Self {
            process_id: format!("{}-{:.12}", std::process::id(), wire.random.id()),
            closing: wire.closing.clone(),
            settings,
            records,
            owns_store,
            wire,
            oauth,
            rosters: Mutex::default(),
            accounts: Mutex::default(),
            lists: ListCache::default(),
            keys: KeyCache::default(),
            events: EventQueue::default(),
            loopback: Loopback::default(),
            mail: PostOffice::default(),
            feed: FeedPosition::default(),
            clock_jumped: Notify::new(),
            tasks: TaskTracker::new(),
            runtime: Handle::current(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.wire.clock.now()
    }

    pub fn jitter(&self) -> u64 {
        self.wire.random.number()
    }

    /// Runs work to its end, whatever becomes of the caller. Usable in a destructor.
    pub fn finish(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(work, &self.runtime);
    }

    /// Runs work until it ends or the manager closes.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = self.closing.clone().run_until_cancelled_owned(work);
        self.finish(async {
            work.await;
        });
    }

    /// Waits until the wall clock reaches `deadline`, also across a jump.
    pub async fn sleep_until(&self, deadline: Timestamp) {
        loop {
            let jumped = self.clock_jumped.notified();
            let wait = until(self.now(), deadline);
            if wait.is_zero() {
                return;
            }
            let _ = tokio::time::timeout(wait, jumped).await;
        }
    }

    /// A store that the program gave us may be in use elsewhere.
    pub async fn close_store(&self) {
        if self.owns_store {
            self.records.store.close().await;
        }
    }

    /// The agent that this key belongs to, if it is in memory.
    pub fn loaded_roster(&self, key: &Key) -> Option<Arc<Roster>> {
        let names = (key.tenant.clone(), key.agent.clone());
        self.rosters.lock().get(&names).cloned()
    }

    pub fn loaded_rosters(&self) -> Vec<Arc<Roster>> {
        self.rosters.lock().values().cloned().collect()
    }
}

pub(crate) fn closed() -> Error {
    Error::new(Code::Closed, "the manager has shut down")
}
