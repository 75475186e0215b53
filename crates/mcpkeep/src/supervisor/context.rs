//! What a supervisor is given: the manager's [`Services`], and an [`AgentContext`] that it shares
//! with the agent's other servers.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Result, ServerName, ServerSpec, TenantSettings, Variables};
use mcpkeep_wire::{Budget, InProcessServer};
use tokio::sync::watch;

use super::activity::Activity;
use super::elicitation::ElicitationHandler;
use super::host::Host;
use super::{Pacing, UnloadedFailures};
use crate::auth::Accounts;
use crate::db::tenant_settings::SettingsCache;
use crate::db::{Db, ListCache};
use crate::events::calls::CallLog;
use crate::events::{Actor, ApprovalHandler, EventLog, ServerLogs};

pub(crate) struct Services {
    pub db: Db,
    pub events: Arc<EventLog>,
    pub server_logs: Arc<ServerLogs>,
    pub calls: Arc<CallLog>,
    pub accounts: Arc<Accounts>,
    pub lists: ListCache,
    pub tenants: SettingsCache,
    /// Held while large lists are stored.
    pub large_write: tokio::sync::Mutex<()>,
    pub pacing: Pacing,
    pub unloaded_failures: UnloadedFailures,
    pub settings: ServerSettings,
}

impl Services {
    pub async fn tenant_settings(&self, tenant: &str) -> Result<Arc<TenantSettings>> {
        self.tenants.get(&self.db, tenant).await
    }

    /// Fails if a tenant with these settings may not have this server.
    pub fn check_target(&self, tenant: &TenantSettings, spec: &ServerSpec) -> Result<()> {
        let mut target = spec.clone();
        if let Some(url) = spec.url.as_ref().filter(|_| spec.trusted) {
            let bare = ServerSpec::remote(url).trusted();
            target = self.settings.variables.expand_spec(&bare).unwrap_or(bare);
        }
        tenant.policy.check_target(&target)
    }
}

pub(crate) struct ServerSettings {
    pub max_name_chars: usize,
    pub max_tenant_servers: Option<usize>,
    pub allow_commands: bool,
    pub variables: Variables,
    pub pass_env: bool,
    pub elicitation: Option<Arc<dyn ElicitationHandler>>,
    pub approval: Option<Arc<dyn ApprovalHandler>>,
    pub approval_ttl: Duration,
    /// Who the program itself is.
    pub actor: Arc<Actor>,
    pub in_process: HashMap<String, Arc<dyn InProcessServer>>,
    pub broker_command: Vec<OsString>,
    /// Whether to tell this user's other processes which local servers run here.
    pub marks_runs: bool,
    pub defers_to_other_runs: bool,
}

/// Reads a server's row from the store, and gives it to its supervisor.
#[async_trait]
pub(crate) trait ReloadServer: Send + Sync {
    async fn reload_server(&self, name: &ServerName) -> Result<()>;
}

pub(crate) struct AgentContext {
    pub tenant: String,
    pub name: String,
    pub activity: Activity,
    /// Signals that a server, a status or a list of this agent may have changed.
    pub changed: watch::Sender<()>,
    pub host: Host,
    /// The tenant's.
    pub budget: Budget,
    pub(super) servers: Weak<dyn ReloadServer>,
    users: AtomicUsize,
}

impl AgentContext {
    pub fn new(
        tenant: &str,
        name: &str,
        services: &Services,
        servers: Weak<dyn ReloadServer>,
    ) -> Self {
        Self {
            tenant: tenant.to_owned(),
            name: name.to_owned(),
            activity: Activity::new(),
            changed: watch::Sender::new(()),
            host: Host::new(services.settings.elicitation.clone()),
            budget: services.db.env.wire.budget.for_tenant(tenant),
            servers,
            users: AtomicUsize::new(0),
        }
    }

    pub fn add_user(self: &Arc<Self>) -> AgentUser {
        self.users.fetch_add(1, Ordering::SeqCst);
        AgentUser(self.clone())
    }

    pub fn has_users(&self) -> bool {
        self.users.load(Ordering::SeqCst) > 0
    }
}

/// Keeps an agent in memory for as long as it is held.
pub(crate) struct AgentUser(Arc<AgentContext>);

impl Clone for AgentUser {
    fn clone(&self) -> Self {
        self.0.add_user()
    }
}

impl Drop for AgentUser {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, Ordering::SeqCst);
    }
}
