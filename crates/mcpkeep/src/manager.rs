//! The manager, and a tenant of it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Result, check_label};
use mcpkeep_store::Scan;

use crate::auth::Bearer;
use crate::auth::complete_sign_in;
use crate::keys::{ApiKey, KeyRow};
use crate::log::{Event, read_events};
use crate::records::{Row, ServerRow};
use crate::shared::Shared;
use crate::{Agent, ManagerBuilder, SignedIn, presence};

const PAGE_TIMEOUT: Duration = Duration::from_secs(5);
const RECORDING_TIMEOUT: Duration = Duration::from_secs(2);
/// Outlasts a token request, whose reply may be the only copy of a rotated grant.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(45);

/// Keeps the servers of one store connected in this process.
///
/// Any number of processes can each run one on the same store. Opening one connects nothing. Clones
/// share everything, and it stops when the last clone, tenant or agent is dropped; call
/// [`Manager::shutdown`] before the runtime ends, so that nothing is cut short.
#[derive(Clone)]
pub struct Manager(Arc<Owner>);

/// Background tasks hold [`Shared`] but not this, so dropping it is what stops them.
struct Owner(Arc<Shared>);

impl Manager {
    /// Starts with the defaults, which are those of the command line.
    pub fn builder() -> ManagerBuilder {
        ManagerBuilder::default()
    }

    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Owner(shared)))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// One person who signs in. The name is any text of up to 200 bytes.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        check_label("tenant", name)?;
        Ok(Tenant {
            manager: self.clone(),
            name: name.to_owned(),
        })
    }

    /// Finishes a sign-in for whichever tenant began it.
    ///
    /// Where tenants do not trust each other, use [`Tenant::complete_sign_in`]: otherwise one could
    /// send its link to another, and receive that person's tokens.
    pub async fn complete_sign_in(&self, callback_url: &str) -> Result<SignedIn> {
        complete_sign_in(self.shared(), Bearer::Anyone, callback_url).await
    }

    /// A page of all tenants' events after the one with this id, oldest first.
    pub async fn events(&self, after: u64) -> Result<Vec<Event>> {
        read_events(self.shared(), None, None, after).await
    }

    /// Closes all connections and stops all children, and lets a refresh under way be stored.
    /// Afterwards every call fails with [`Code::Closed`](crate::Code::Closed).
    pub async fn shutdown(&self) {
        let shared = self.shared();
        shared.finish_answering(PAGE_TIMEOUT).await;
        let _ = tokio::time::timeout(RECORDING_TIMEOUT, presence::record_all_use(shared)).await;
        self.0.stop();
        shared.tasks.close();
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, shared.tasks.wait())
            .await
            .is_err()
        {
            tracing::warn!("shutting down with work unfinished");
        }
        shared.wire.http.forget_connections();
        shared.close_store().await;
    }
}

impl Owner {
    fn stop(&self) {
        self.0.closing.cancel();
        let rosters = std::mem::take(&mut *self.0.rosters.lock());
        rosters.values().for_each(|roster| roster.retire_all());
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("store", &self.shared().records.store)
            .finish_non_exhaustive()
    }
}

/// One person who signs in. All their agents can use their grants, and nothing crosses tenants.
#[derive(Debug, Clone)]
pub struct Tenant {
    pub(crate) manager: Manager,
    name: String,
}

impl Tenant {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One of its sets of servers. The name is any text of up to 200 bytes.
    pub fn agent(&self, name: &str) -> Result<Agent> {
        check_label("agent", name)?;
        Ok(Agent::new(&self.manager, &self.name, name))
    }

    /// The names of up to `limit` of its agents that have a server, in order, from after `after`.
    pub async fn agents(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let mut agents: Vec<String> = Vec::new();
        while agents.len() < limit {
            let last = agents.last().map(String::as_str).or(after);
            let past = ServerRow::past_agent(&self.name, last.unwrap_or_default());
            let next = Scan::kind(ServerRow::KIND)
                .tenant(&self.name)
                .after(past)
                .limit(1);
            let Some(record) = self.manager.shared().records.store.scan(&next).await?.pop() else {
                break;
            };
            agents.push(record.key.agent);
        }
        Ok(agents)
    }

    /// Its own and its agents' API keys, oldest first.
    pub async fn keys(&self) -> Result<Vec<ApiKey>> {
        self.manager.keys_in(KeyRow::of_tenant(&self.name)).await
    }

    /// A page of all its agents' events after the one with this id, oldest first.
    pub async fn events(&self, after: u64) -> Result<Vec<Event>> {
        read_events(self.manager.shared(), Some(&self.name), None, after).await
    }

    /// Finishes a sign-in of this tenant's from the URL that the browser was sent back to, in any
    /// process and also after a restart.
    ///
    /// A forged, replayed or late URL changes nothing. The code is stored before it is exchanged,
    /// so after an error of [`Class::Transient`](crate::Class::Transient) the sign-in finishes by itself.
    pub async fn complete_sign_in(&self, callback_url: &str) -> Result<SignedIn> {
        complete_sign_in(
            self.manager.shared(),
            Bearer::Tenant(&self.name),
            callback_url,
        )
        .await
    }
}
