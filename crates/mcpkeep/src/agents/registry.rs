//! The agents that are in this process's memory.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use compact_str::CompactString;
use mcpkeep_core::Result;
use mcpkeep_store::Key;
use parking_lot::Mutex;

use super::{AgentHandle, AgentState, sign_in};
use crate::auth::callback::Sender;
use crate::auth::{Accounts, AuthSettings, CallbackHandler, SignedIn};
use crate::db::{Db, ListCache};
use crate::events::calls::{CallLog, CallLogSettings};
use crate::events::{EventLog, ServerLogs};
use crate::supervisor::{Pacing, ServerSettings, Services};

pub(crate) struct Agents {
    pub services: Arc<Services>,
    /// By tenant and agent. With std's hasher, whose order a simulation's seed decides.
    in_memory: Mutex<HashMap<(CompactString, CompactString), Arc<AgentState>>>,
}

impl Agents {
    pub fn new(
        db: Db,
        auth: AuthSettings,
        settings: ServerSettings,
        calls: CallLogSettings,
    ) -> Arc<Self> {
        Arc::new_cyclic(|agents: &Weak<Self>| {
            let events = Arc::new(EventLog::new(db.clone()));
            let accounts = Accounts::new(auth, db.clone(), events.clone(), agents.clone());
            let services = Arc::new(Services {
                calls: Arc::new(CallLog::new(db.clone(), calls)),
                server_logs: Arc::new(ServerLogs::new(db.clone())),
                db,
                events,
                accounts: Arc::new(accounts),
                lists: ListCache::default(),
                tenants: Default::default(),
                large_write: Default::default(),
                pacing: Pacing::default(),
                unloaded_failures: Default::default(),
                settings,
            });
            let in_memory = Mutex::default();
            Self {
                services,
                in_memory,
            }
        })
    }

    /// A handle on any agent. Nothing is read until it is used.
    pub fn get(&self, tenant: &str, agent: &str) -> AgentHandle {
        let mut in_memory = self.in_memory.lock();
        let entry = in_memory.entry((tenant.into(), agent.into()));
        AgentHandle::new(entry.or_insert_with(|| AgentState::new(&self.services, tenant, agent)))
    }

    /// The agent that a record belongs to, if it is in memory.
    pub fn in_memory(&self, record: &Key) -> Option<AgentHandle> {
        let names = ((&record.tenant).into(), (&record.agent).into());
        self.in_memory.lock().get(&names).map(AgentHandle::new)
    }

    pub fn all_in_memory(&self) -> Vec<AgentHandle> {
        self.in_memory
            .lock()
            .values()
            .map(AgentHandle::new)
            .collect()
    }

    /// Has the tenant's servers take its settings as they are in the store now.
    pub async fn reload_tenant(&self, tenant: &str) -> Result<()> {
        self.services.tenants.forget(tenant);
        let agents: Vec<_> = (self.in_memory.lock().iter())
            .filter(|((owner, _), _)| owner == tenant)
            .map(|(_, agent)| AgentHandle::new(agent))
            .collect();
        for agent in agents {
            agent.reload_all().await?;
        }
        Ok(())
    }

    /// Drops the agents that nobody uses. A first handle is made only under this lock, so an agent
    /// that has none cannot gain one meanwhile.
    pub fn unload_unused(&self) {
        let mut in_memory = self.in_memory.lock();
        let unused: Vec<_> = in_memory.extract_if(|_, agent| agent.is_unused()).collect();
        let tenants: HashSet<&str> = in_memory.keys().map(|(tenant, _)| &**tenant).collect();
        self.services.tenants.retain(|name| tenants.contains(name));
        drop(in_memory);
        unused.iter().for_each(|(_, agent)| agent.stop_all());
    }

    /// Ends all background work and connections.
    pub fn stop(&self) {
        self.services.db.env.closing.cancel();
        let all = std::mem::take(&mut *self.in_memory.lock());
        all.values().for_each(|agent| agent.stop_all());
    }
}

#[async_trait]
impl CallbackHandler for Agents {
    async fn complete_sign_in(self: Arc<Self>, url: &str) -> Result<SignedIn> {
        sign_in::complete(&self, Sender::Anyone, url).await
    }
}

/// Stops the agents when it is dropped. The program's handles hold this, and background tasks do not.
pub(crate) struct Running(pub Arc<Agents>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stop();
    }
}
