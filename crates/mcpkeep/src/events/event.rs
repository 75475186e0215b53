//! What happened, for people.

use std::time::Duration;

use mcpkeep_core::hint::{Reader, Worded};
use mcpkeep_core::{Error, Result, Timestamp};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use super::Actor;
use crate::db::Transaction;
use crate::db::log::Logged;
use crate::env::Env;

/// The kinds of [`Event`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A server was added.
    Added,
    /// Its spec changed.
    Changed,
    /// It was removed or detached.
    Removed,
    /// It was switched on.
    Enabled,
    /// It was switched off.
    Disabled,
    /// One process's connection came to the event's `state`.
    State,
    /// A sign-in link was made.
    SignInStarted,
    /// A sign-in gave a grant.
    SignInFinished,
    /// A sign-in was declined, cancelled or refused, or expired.
    SignInFailed,
    /// A sign-in ended. If that was no logout, the event has an error, and the person must act.
    SignedOut,
    /// OAuth could not start, so a token or a client is needed.
    TokenFallback,
    /// A pasted token was stored.
    TokenStored,
    /// A token was refreshed.
    Refreshed,
    /// Tools were added, changed or removed.
    ToolsChanged,
    /// A person approved changed tools.
    ToolsApproved,
    /// One tool was switched on or off.
    ToolSwitched,
    /// A call waits for approval.
    ApprovalRequested,
    /// A person allowed it.
    ApprovalAllowed,
    /// A person denied it.
    ApprovalDenied,
    /// An API key was made.
    KeyCreated,
    /// An API key was revoked.
    KeyRevoked,
    /// The store's keys were changed.
    Rekeyed,
    /// A tenant's policy, limits or suspension changed.
    TenantChanged,
    /// A tenant was removed.
    TenantRemoved,
    /// A kind from a newer version.
    #[serde(other)]
    Other,
}

/// One thing that happened. It holds no secret, and is kept for seven days.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Event {
    /// Rises with each event. Pass the last one seen to read on.
    pub id: u64,
    /// When.
    #[serde(serialize_with = "super::to_the_second")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// Such as `added`, `state` or `sign_in_finished`. Later versions may add kinds.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub kind: EventKind,
    /// Whose it is. Empty for one about the whole store, which only an admin reads.
    pub tenant: String,
    /// The server's agent. An event about a grant has none, since the tenant's agents share it.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub agent: Option<String>,
    /// The server's name. Empty if it concerns none.
    pub server: String,
    /// One line for a person.
    pub message: String,
    /// The state that was entered, by its name in JSON.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub state: Option<String>,
    /// The failure, if it was one.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub error: Option<Error>,
    /// The process that saw it, beginning with its process id.
    pub process: String,
    /// Who did it, such as `cli:USER`, `rest:KEY-ID`, `page` or `host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The request for approval that it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// For `tenant_removed`, the tenant's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed_tenant: Option<String>,
}

impl Worded for Event {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.error = self.error.worded(reader);
        self
    }
}

impl Logged for Event {
    const KIND: &'static str = "event";
    const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
    const SPANS_TENANTS: bool = true;

    fn tag(&self) -> Option<String> {
        let agent = self.agent.as_deref().unwrap_or_default();
        Some(Self::server_tag(agent, &self.server))
    }
}

impl Event {
    /// An event about the server with this key. An empty agent means all of the tenant's agents.
    pub(crate) fn new(
        env: &Env,
        kind: EventKind,
        server: &Key,
        message: impl Into<String>,
    ) -> Self {
        Self {
            id: 0,
            at: env.now(),
            kind,
            tenant: server.tenant.clone(),
            agent: Some(server.agent.clone()).filter(|agent| !agent.is_empty()),
            server: server.name.clone(),
            message: message.into(),
            state: None,
            error: None,
            process: env.process_id.clone(),
            by: None,
            approval_id: None,
            removed_tenant: None,
        }
    }

    /// An event about a grant has an empty agent.
    pub(super) fn server_tag(agent: &str, server: &str) -> String {
        format!("event:{server}/{agent}")
    }

    pub(crate) fn done_by(mut self, actor: &Actor) -> Self {
        self.by = Some(actor.to_string());
        self
    }

    /// An event about no server. An empty tenant stands for the whole store.
    pub(crate) fn of_tenant(env: &Env, kind: EventKind, tenant: &str, message: &str) -> Self {
        Self::new(env, kind, &Key::new("", tenant, "", ""), message)
    }

    pub(crate) fn with_error(mut self, error: Option<&Error>) -> Self {
        self.error = error.cloned();
        self
    }

    pub(crate) fn write(&self, tx: &mut Transaction) -> Result<()> {
        tx.append(&self.tenant, "", self)
    }

    /// An event about a grant concerns all of the tenant's agents.
    pub(crate) fn concerns(&self, agent: &str) -> bool {
        self.agent.as_deref().is_none_or(|own| own == agent)
    }
}
