//! The rows behind the servers that a model enables: making one, and dropping it again.

use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source};

use super::{Toolset, wording};
use crate::ToolResult;
use crate::log::{EventKind, last_id_of};
use crate::records::ServerRow;
use crate::roster_edit::{RosterEdit, UnusedGrant};

/// One server row that the model is enabling. Its id tells it from a later one of that name.
#[derive(Debug, Clone)]
pub(super) struct Enabling {
    pub name: ServerName,
    id: String,
    /// Whatever became of the row is among the events after this one.
    last_event: u64,
}

impl Toolset {
    /// Stores the entry if it is new, and asks again.
    pub(super) async fn write_entry(
        &self,
        name: ServerName,
        spec: Option<ServerSpec>,
    ) -> Result<Enabling> {
        let roster = self.agent.roster();
        let last_event = last_id_of(roster.shared.records.store.head().await?);
        let mut edit = RosterEdit::new(roster, UnusedGrant::Keep);
        loop {
            let stored = edit.read(&name).await?;
            let mut row = match (&stored, &spec) {
                (Some(stored), _) => stored.row.clone()?,
                (None, Some(spec)) => {
                    let mut row = self.agent.new_row(Source::Catalog);
                    row.set_spec(&name, spec.clone());
                    row
                }
                (None, None) => return Err(roster.unknown(name.as_str())),
            };
            if !row.is_enabled() {
                return Err(owner_disabled(&name));
            }
            row.ask_again();
            edit.put(&name, stored.as_ref(), &row)?;
            if edit.commit().await?.is_some() {
                return Ok(Enabling {
                    name,
                    id: row.id,
                    last_event,
                });
            }
        }
    }

    pub(super) async fn own_entry(&self, typed: &str) -> Result<Enabling> {
        let supervisor = self.agent.roster().get_fresh(typed).await?;
        let (name, row) = (supervisor.name.clone(), supervisor.row()?);
        check_is_models(&name, &row)?;
        Ok(Enabling {
            name,
            id: row.id.clone(),
            last_event: last_id_of(supervisor.version()),
        })
    }

    /// Drops an entry of the model's own, keeping its grant. False if it is not the model's to drop.
    pub(super) async fn drop_entry(
        &self,
        enabling: &Enabling,
        cause: Option<&Error>,
    ) -> Result<bool> {
        let name = &enabling.name;
        let mut edit = RosterEdit::new(self.agent.roster(), UnusedGrant::Keep);
        loop {
            let Some(stored) = edit.read(name).await? else {
                return Ok(true);
            };
            let is_ours =
                |row: &ServerRow| row.id == enabling.id && check_is_models(name, row).is_ok();
            if !stored.row.as_ref().is_ok_and(is_ours) {
                return Ok(false);
            }
            edit.delete_because(name, &stored, cause);
            if edit.commit().await?.is_some() {
                return Ok(true);
            }
        }
    }

    /// The result of an enable whose entry has gone meanwhile. If another enable that shared the
    /// attempt dropped it, this one gives the same cause.
    pub(super) async fn overtaken(&self, enabling: &Enabling) -> Result<ToolResult> {
        let name = &enabling.name;
        let events = self.agent.events(enabling.last_event).await?;
        let removal = events
            .into_iter()
            .find(|event| event.kind == EventKind::Removed && event.server == name.as_str());
        match removal.and_then(|event| event.error) {
            Some(cause) if cause.code() == Code::SignInDeclined => Ok(wording::declined(name)),
            Some(cause) => Ok(wording::not_enabled(name, &cause)),
            None => Err(Error::new(
                Code::Disabled,
                format!("{name} was disabled while it was connecting, so nothing is connected"),
            )),
        }
    }
}

/// What the owner has decided is stored in the row. If the model could drop it, it could enable the
/// server again without that.
fn check_is_models(name: &ServerName, row: &ServerRow) -> Result<()> {
    let why = match row.source {
        Source::Catalog if !row.is_enabled() => return Err(owner_disabled(name)),
        Source::Catalog if row.tools_off.is_empty() => return Ok(()),
        Source::Catalog => "has tools that its owner switched off",
        _ => "was set up by its owner",
    };
    Err(not_allowed(format!(
        "{name} {why}, and only they can change it"
    )))
}

pub(super) fn not_allowed(message: String) -> Error {
    Error::new(Code::NotAllowed, message)
}

pub(super) fn owner_disabled(name: &ServerName) -> Error {
    not_allowed(format!(
        "the owner has disabled {name}, and only they can change that"
    ))
}
