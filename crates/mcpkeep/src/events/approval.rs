//! The record of a call that needs a person's approval, and the handler that can ask for it.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Result, Timestamp};
use mcpkeep_store::{Key, Scan};
use mcpkeep_wire::Json;
use serde::{Deserialize, Serialize};

use super::{Event, EventKind};
use crate::db::{Row, Transaction};

const PENDING_TAG: &str = "approval-pending";

/// Puts a call to a person, for a caller that cannot do so itself.
#[async_trait::async_trait]
pub trait ApprovalHandler: Send + Sync + 'static {
    /// Whether the call may run. With `None`, or after ten minutes, the call fails with
    /// `approval_needed`, and its request waits in the store.
    async fn decide(&self, approval: &Approval) -> Option<bool>;
}

/// Where a request for approval stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalState {
    /// Nobody has decided.
    Pending,
    /// The next repeat of the call runs.
    Allowed,
    /// The next repeat of the call is told so.
    Denied,
}

/// One call that needs a person's approval.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = CallApproval))]
#[non_exhaustive]
pub struct Approval {
    /// What to decide it by.
    pub id: String,
    /// Whose agent calls.
    pub tenant: String,
    /// Which agent calls.
    pub agent: String,
    /// Which server it calls.
    pub server: String,
    /// That server's own name for the tool.
    pub tool: String,
    /// What the tool will get.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub arguments: Json,
    /// The same for a person: indented, with exact numbers, and invisible characters spelt out.
    pub arguments_text: String,
    /// Where it stands.
    pub state: ApprovalState,
    /// Who decided.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub decided_by: Option<String>,
    /// When the call was first made.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    /// When the request or the decision lapses.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub expires_at: Timestamp,
}

impl Row for Approval {
    const KIND: &'static str = "approval";

    fn tags(&self) -> Vec<String> {
        let pending = (self.state == ApprovalState::Pending).then(|| PENDING_TAG.to_owned());
        let always = [Self::id_tag(&self.id), server_tag(&self.server)];
        always.into_iter().chain(pending).collect()
    }

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl Approval {
    pub(crate) fn id_tag(id: &str) -> String {
        format!("approval:{id}")
    }

    /// The undecided requests of one tenant, or of all.
    pub(crate) fn pending(tenant: Option<&str>) -> Scan {
        let mut scan = Scan::kind(Self::KIND).tagged(PENDING_TAG);
        scan.tenant = tenant.map(str::to_owned);
        scan
    }

    /// Deletes the requests and decisions for calls of this server.
    pub(crate) async fn delete_all_of(tx: &mut Transaction, server: &Key) -> Result<()> {
        let of_agent = Scan::kind(Self::KIND)
            .tenant(&server.tenant)
            .agent(&server.agent);
        let scan = of_agent.tagged(server_tag(&server.name));
        for (key, _) in tx.db.store.scan_sizes(&scan).await? {
            tx.delete_unread(key);
        }
        Ok(())
    }

    /// The event has no arguments, since events hold no secrets.
    pub(crate) fn announce(&self, tx: &mut Transaction) -> Result<()> {
        let (kind, what) = match self.state {
            ApprovalState::Pending => (EventKind::ApprovalRequested, "waits for approval"),
            ApprovalState::Allowed => (EventKind::ApprovalAllowed, "was allowed"),
            ApprovalState::Denied => (EventKind::ApprovalDenied, "was denied"),
        };
        let server = Key::new("", &self.tenant, &self.agent, &self.server);
        let message = format!("a call of `{}` {what}", excerpt(&self.tool, 128));
        let mut event = Event::new(&tx.db.env, kind, &server, message);
        (event.approval_id, event.by) = (Some(self.id.clone()), self.decided_by.clone());
        event.write(tx)
    }
}

fn server_tag(name: &str) -> String {
    format!("approval-of:{name}")
}
