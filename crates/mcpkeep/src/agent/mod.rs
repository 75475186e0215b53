//! The public handle on one agent. Its methods are grouped by job in the files here.

mod approval;
mod calls;
mod client;
mod diagnosis;
mod history;
mod hosting;
mod intent;
mod reconcile;
mod registration;
mod sign_in;
mod tool_states;
mod views;

use std::fmt;
use std::sync::Arc;

pub use self::approval::PendingTools;
pub use self::calls::ToolResult;
pub use self::diagnosis::{Check, Diagnosis, Outcome};
pub use self::history::{Update, Watch};
pub use self::hosting::{Notifications, Questions, Subscription};
pub use self::intent::Removed;
pub(crate) use self::reconcile::AgentRow;
pub use self::reconcile::{ReconcileOptions, Reconciled};
pub use self::sign_in::{Login, LoginOptions};
pub use self::tool_states::{Availability, ToolState};
pub use self::views::Changes;
use crate::roster::Roster;
use crate::{Author, Manager};

/// A named set of servers inside a tenant. It exists once it has a server.
///
/// A handle is cheap to make and to clone, and all handles on one agent share its connections.
/// Dropping a future from any method leaves the store whole.
#[derive(Clone)]
pub struct Agent {
    pub(crate) roster: Arc<Roster>,
    pub(crate) manager: Manager,
    /// `None` for the embedding program itself.
    pub(crate) author: Option<Author>,
}

impl Agent {
    pub(crate) fn new(manager: &Manager, tenant: &str, name: &str) -> Self {
        Self {
            roster: Roster::of(manager.shared(), tenant, name),
            manager: manager.clone(),
            author: None,
        }
    }

    pub(crate) fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// The manager that it belongs to.
    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.roster.agent
    }

    /// Its tenant's name.
    pub fn tenant_name(&self) -> &str {
        &self.roster.tenant
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("tenant", &self.tenant_name())
            .field("name", &self.name())
            .finish()
    }
}
