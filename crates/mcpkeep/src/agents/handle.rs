//! One user's access to an agent, and what that user may do.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result, ServerName};
use mcpkeep_wire::{Json, Object};

use super::{AgentState, Running};
use crate::call::{self, CallRecorder};
use crate::db::ServerRow;
use crate::events::Actor;
use crate::supervisor::AgentUser;

/// A remote caller of a service, whose own specs are never trusted.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Author {
    /// May mark servers as `managed`, and change those that are.
    pub is_admin: bool,
    /// The caller is known to be on this machine. In the tenant `default`, their servers may have private
    /// addresses other than link-local ones.
    pub is_local: bool,
    /// Gives only specs that others wrote, such as a catalog's, so they stay as trusted as they are.
    #[doc(hidden)]
    pub only_passes_on: bool,
}

/// Keeps its agent in memory for as long as it is held.
#[derive(Clone, derive_more::Debug, derive_more::Deref)]
#[debug("Agent {{ tenant: {:?}, name: {:?} }}", self.tenant(), self.name())]
pub(crate) struct AgentHandle {
    #[deref(forward)]
    state: Arc<AgentState>,
    /// `None` for the embedding program itself.
    pub author: Option<Author>,
    /// `None` in background work.
    pub actor: Option<Arc<Actor>>,
    /// Set on the program's handles, which also keep the manager running.
    pub running: Option<Arc<Running>>,
    _user: AgentUser,
}

impl AgentHandle {
    pub(super) fn new(state: &Arc<AgentState>) -> Self {
        Self {
            state: state.clone(),
            author: None,
            actor: None,
            running: None,
            _user: state.context.add_user(),
        }
    }

    pub fn on_behalf_of(&self, author: Option<Author>) -> Self {
        Self {
            author,
            ..self.clone()
        }
    }

    pub fn actor(&self) -> &Actor {
        self.actor.as_ref().unwrap_or(&self.services.settings.actor)
    }

    /// `params` are those of `tools/call`.
    pub fn record_call(&self, actor: Actor, params: &Object) -> CallRecorder {
        CallRecorder::start(&self.services.calls, &self.context, actor, params)
    }

    /// Starts the record of a call that the program makes.
    pub fn record_own_call(
        &self,
        name: &str,
        arguments: &Json,
        meta: Option<&Object>,
    ) -> CallRecorder {
        self.record_call(self.actor().clone(), &call::params(name, arguments, meta))
    }

    pub fn is_admin(&self) -> bool {
        self.author.is_none_or(|author| author.is_admin)
    }

    pub fn refuse_if_managed(&self, name: &ServerName, row: &ServerRow) -> Result<()> {
        if !row.spec.managed || self.is_admin() {
            return Ok(());
        }
        let message = format!("{name} is managed, so it cannot be changed here");
        Err(Error::new(Code::NotAllowed, message)
            .with_hint("you can still sign in to it; ask the operator for anything else"))
    }
}
