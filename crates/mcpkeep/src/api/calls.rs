//! The public handle on the call log, and on calls that wait for approval.

use mcpkeep_core::Result;

use super::Manager;
use crate::call::approvals;
use crate::events::Approval;
use crate::events::calls::{self, CallFilter, CallPage, CallRecord};

/// The calls of one tenant, from [`Tenant::calls`](super::Tenant::calls), or of all, from
/// [`Manager::calls`]. It sees those of every process on the store.
///
/// ```no_run
/// # async fn run(tenant: mcpkeep::Tenant) -> mcpkeep::Result<()> {
/// for approval in tenant.calls().approvals().await? {
///     println!("{} wants {}", approval.agent, approval.arguments_text);
///     tenant.calls().decide(&approval.id, true).await?;
/// }
/// let newest = tenant.calls().list(&Default::default()).await?.calls;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Calls {
    pub(super) manager: Manager,
    pub(super) tenant: Option<String>,
}

impl Calls {
    /// A page of calls, newest first. A call is there about a second after it has ended.
    pub async fn list(&self, filter: &CallFilter) -> Result<CallPage> {
        calls::read(self.manager.db(), self.tenant.as_deref(), filter).await
    }

    /// One call, with its arguments and result if they were kept.
    pub async fn get(&self, id: &str) -> Result<CallRecord> {
        calls::find(self.manager.db(), self.tenant.as_deref(), id).await
    }

    /// The calls that wait for a person, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>> {
        approvals::pending(self.manager.db(), self.tenant.as_deref()).await
    }

    /// Allows or denies a call that waits. It runs, once, when its agent repeats it.
    pub async fn decide(&self, id: &str, allow: bool) -> Result<Approval> {
        let (services, by) = (&self.manager.agents().services, &self.manager.actor);
        let tenant = self.tenant.as_deref();
        approvals::decide(services, tenant, (id, allow), &by.to_string()).await
    }
}
