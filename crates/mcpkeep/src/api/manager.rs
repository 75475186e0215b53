//! The public handle on a store and everything that runs on it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Result, Timestamp, check_label};
use mcpkeep_wire::http::{AddressPolicy, HttpClient};
use tokio::time::timeout;

use super::{Calls, ManagerBuilder, Tenant};
use crate::agents::overview::{self, ServerQuery, TenantServer};
use crate::agents::tenants::{self, RemovedTenant};
use crate::agents::{Agents, Running, sign_in, usage};
use crate::auth::SignedIn;
use crate::auth::callback::Sender;
use crate::db::log::last_id_of;
use crate::db::{Db, TenantInfo, TenantRow, Transaction};
use crate::events::{Actor, Event, EventKind};

const CALLBACK_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const RECORD_USAGE_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than a token request, whose reply may be the only copy of a rotated refresh token.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(45);

/// Keeps the servers of one store connected in this process.
///
/// Any number of processes can each run one on the same store. Opening one connects nothing. Clones
/// share everything, and it stops when the last clone, tenant or agent is dropped. Call
/// [`Manager::shutdown`] before the runtime ends, so that nothing is cut short.
///
/// ```no_run
/// # async fn run() -> mcpkeep::Result<()> {
/// let manager = mcpkeep::Manager::builder().home("state").build().await?;
/// let agent = manager.tenant("alice")?.agent("support")?;
/// manager.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Manager {
    pub(super) running: Arc<Running>,
    pub(super) actor: Arc<Actor>,
}

impl Manager {
    /// Starts with the defaults, which are those of the command line.
    pub fn builder() -> ManagerBuilder {
        ManagerBuilder::default()
    }

    pub(super) fn agents(&self) -> &Agents {
        &self.running.0
    }

    /// The same manager, whose calls, decisions and changes are recorded as this actor's. So are
    /// those of the tenants and agents that are taken from it.
    #[must_use]
    pub fn acting_as(&self, actor: Actor) -> Self {
        let (running, actor) = (self.running.clone(), Arc::new(actor));
        Self { running, actor }
    }

    /// Its store, for a service that keeps records of its own there.
    pub fn db(&self) -> &Db {
        &self.agents().services.db
    }

    /// The time on its [`Clock`](crate::Clock).
    pub fn now(&self) -> Timestamp {
        self.db().env.now()
    }

    /// How long a person has to finish a sign-in at their provider.
    pub fn sign_in_ttl(&self) -> Duration {
        self.agents().services.accounts.settings.sign_in_ttl
    }

    /// One person who signs in. The name is any text of up to 200 bytes.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        check_label("tenant", name)?;
        let (manager, name) = (self.clone(), name.to_owned());
        Ok(Tenant { manager, name })
    }

    /// Adds a tenant, unless it is there already. Its first server or key does that too.
    pub async fn add_tenant(&self, name: &str) -> Result<TenantInfo> {
        check_label("tenant", name)?;
        let row = self
            .db()
            .transact(async |tx| TenantRow::ensure(tx, name).await);
        row.await?.info(self.db(), name.to_owned()).await
    }

    /// The tenant of this name, if the store knows one.
    pub async fn find_tenant(&self, name: &str) -> Result<Option<TenantInfo>> {
        check_label("tenant", name)?;
        match self.db().get(&TenantRow::key(name)).await? {
            Some(stored) => tenants::info(self.db(), stored).await,
            None => Ok(None),
        }
    }

    /// Up to `limit` tenants in the order of their names, from after `after`.
    pub async fn tenants(&self, after: Option<&str>, limit: usize) -> Result<Vec<TenantInfo>> {
        tenants::list(self.db(), after, limit).await
    }

    /// Ends a tenant's keys, revokes its grants, and erases its servers, sign-ins and logs.
    ///
    /// If this is interrupted, any running manager finishes it. The name is free again afterwards.
    pub async fn remove_tenant(&self, name: &str) -> Result<RemovedTenant> {
        check_label("tenant", name)?;
        tenants::remove(self.agents(), name, &self.actor).await
    }

    /// Finishes a sign-in for whichever tenant began it.
    ///
    /// Where tenants do not trust each other, use [`Tenant::complete_sign_in`]: otherwise one could
    /// send its link to another, and receive that person's tokens.
    pub async fn complete_sign_in(&self, callback_url: &str) -> Result<SignedIn> {
        sign_in::complete(self.agents(), Sender::Anyone, callback_url).await
    }

    /// Finishes a sign-in that [`Tenant::start_sign_in`] began for this `browser`, and no other.
    ///
    /// When another browser brings the callback, the attempt ends, so that its code is of no use to
    /// anyone. The link that was handed out still works.
    pub async fn complete_sign_in_from(
        &self,
        browser: Option<&str>,
        callback_url: &str,
    ) -> Result<SignedIn> {
        sign_in::complete(self.agents(), Sender::Browser(browser), callback_url).await
    }

    /// As [`Agent::events`](super::Agent::events), for all tenants.
    pub async fn events(&self, after: u64) -> Result<Vec<Event>> {
        self.agents().services.events.read(None, None, after).await
    }

    /// As [`Manager::events`], but if there are none, it waits up to `wait` for some.
    pub async fn next_events(&self, after: u64, wait: Duration) -> Result<Vec<Event>> {
        self.agents().services.events.next(None, after, wait).await
    }

    /// An id after which there are only events that have yet to happen.
    pub async fn latest_event_id(&self) -> Result<u64> {
        self.db().store.head().await.map(last_id_of)
    }

    /// Looks at up to `limit` servers of all tenants, in the order of tenant, agent and name. Returns
    /// those that the query asks for, and the query for the rest. It connects nothing.
    pub async fn servers(
        &self,
        query: ServerQuery,
        limit: usize,
    ) -> Result<(Vec<TenantServer>, Option<ServerQuery>)> {
        overview::page(self.agents(), query, limit).await
    }

    /// Makes this catalog's definitions the current ones for every process on the store. The servers
    /// that [follow](crate::Catalog::spec) a changed entry are then updated in the background.
    #[cfg(feature = "catalog")]
    pub async fn publish_catalog(&self, catalog: &crate::catalog::Catalog) -> Result<()> {
        catalog.publish(self.db()).await?;
        let agents = self.running.0.clone();
        let updating = async move { crate::agents::following::update_followers(&agents).await };
        // If this fails, every process's background work tries again.
        self.db().env.spawn_until_closed(updating);
        Ok(())
    }

    /// Its HTTP client, and the addresses that a URL from a remote caller may lead to.
    #[doc(hidden)]
    pub fn http(&self) -> (&HttpClient, &AddressPolicy) {
        let addresses = &self.agents().services.accounts.settings.untrusted_addresses;
        (&self.db().env.wire.http, addresses)
    }

    /// Adds an event about no server to a service's transaction. No tenant means the whole store.
    #[doc(hidden)]
    pub fn write_event(
        &self,
        tx: &mut Transaction,
        (kind, tenant): (EventKind, Option<&str>),
        message: &str,
    ) -> Result<()> {
        let event = Event::of_tenant(&self.db().env, kind, tenant.unwrap_or_default(), message);
        event.done_by(&self.actor).write(tx)
    }

    /// The calls of all tenants.
    pub fn calls(&self) -> Calls {
        let (manager, tenant) = (self.clone(), None);
        Calls { manager, tenant }
    }

    /// How many calls this process has left out of the log, because the store was down or too slow.
    pub fn dropped_calls(&self) -> u64 {
        self.agents().services.calls.dropped()
    }

    /// How many of the servers in this process's memory are in each state, by the state's name.
    /// It reads nothing from the store, and keeps no agent in use.
    pub fn count_states(&self) -> BTreeMap<&'static str, usize> {
        let mut counts = BTreeMap::new();
        for server in self
            .agents()
            .all_in_memory()
            .iter()
            .flat_map(|agent| agent.in_memory())
        {
            *counts.entry(server.status().state.as_str()).or_default() += 1;
        }
        counts
    }

    /// What the process's tenants may hold, for a service that holds their messages too.
    #[doc(hidden)]
    pub fn budget(&self) -> &mcpkeep_wire::Budget {
        &self.db().env.wire.budget
    }

    /// Makes one small read, to see whether the store answers.
    pub async fn check_store(&self) -> Result<()> {
        self.db().store.head().await.map(drop)
    }

    /// Makes one small write, to see whether the store takes them. It also fails if this manager's
    /// last write did, within half a minute.
    pub async fn check_store_writes(&self) -> Result<()> {
        self.db().check_writes().await
    }

    /// Closes all connections and stops all children, and lets a refresh under way be stored.
    /// Afterwards every call fails with [`Code::Closed`](crate::Code::Closed).
    pub async fn shutdown(&self) {
        let (agents, env) = (self.agents(), &self.db().env);
        let _ = timeout(
            CALLBACK_DRAIN_TIMEOUT,
            agents.services.accounts.listener.drain(),
        )
        .await;
        let _ = timeout(RECORD_USAGE_TIMEOUT, usage::record_all(agents)).await;
        agents.stop();
        env.tasks.close();
        if timeout(SHUTDOWN_TIMEOUT, env.tasks.wait()).await.is_err() {
            tracing::warn!("shutting down with work unfinished");
        }
        env.wire.http.forget_connections();
        self.db().store.close().await;
    }
}

impl AsRef<Db> for Manager {
    fn as_ref(&self) -> &Db {
        self.db()
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("store", &self.db().store)
            .finish_non_exhaustive()
    }
}
