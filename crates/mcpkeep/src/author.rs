//! Who is changing an agent, when that is not the embedding program itself.

use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec};

use crate::records::ServerRow;
use crate::{Agent, DEFAULT_NAME};

/// A remote caller of a service, whose own specs are never trusted.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Author {
    /// May mark servers as `managed`, and change those that are.
    pub is_admin: bool,
    /// Can only be someone at this machine. In the tenant `default`, their servers may have private
    /// addresses other than link-local ones.
    pub is_local: bool,
    /// Passes on only specs that others wrote, such as a catalog's, and these keep their standing.
    #[doc(hidden)]
    pub only_passes_on: bool,
}

impl Agent {
    /// A handle that does only what this author may.
    pub fn on_behalf_of(&self, author: Author) -> Self {
        Self {
            author: Some(author),
            ..self.clone()
        }
    }

    pub(crate) fn may_manage(&self) -> bool {
        self.author.is_none_or(|author| author.is_admin)
    }

    /// Gives a spec the standing of its author.
    pub(crate) fn stamp(&self, spec: &mut ServerSpec) -> Result<()> {
        let Some(author) = self.author else {
            return Ok(());
        };
        if !author.only_passes_on {
            spec.trusted = false;
            spec.by_local_user = author.is_local && self.tenant_name() == DEFAULT_NAME;
        }
        if spec.managed && !author.is_admin {
            return Err(Error::new(
                Code::NotAllowed,
                "only an admin can mark a server as managed",
            )
            .with_hint("leave `managed` out"));
        }
        Ok(())
    }

    pub(crate) fn refuse_if_managed(&self, name: &ServerName, row: &ServerRow) -> Result<()> {
        if row.spec.managed && !self.may_manage() {
            return Err(Error::new(
                Code::NotAllowed,
                format!("{name} is managed, so it cannot be changed here"),
            )
            .with_hint("you can still sign in to it; ask the operator for anything else"));
        }
        Ok(())
    }
}
