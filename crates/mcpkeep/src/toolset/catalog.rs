//! The tools by which a model finds, enables and disables servers. It can name only a catalog's id:
//! never a URL or a command.

use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source, State, Status, digest};
use serde_json::json;

use super::own::CONNECT_PATIENCE;
use super::{Dispatch, SignInPrompt, Toolset, wording};
use crate::records::{ServerRow, Told};
use crate::roster_edit::{RosterEdit, UnusedGrant};
use crate::{Catalog, DEFAULT_NAME, ToolResult};

const RESULTS: usize = 10;

/// One server row that the model is enabling. Its id tells it from a later one of that name.
#[derive(Debug, Clone)]
pub(super) struct Enabling {
    pub name: ServerName,
    id: String,
}

impl Toolset {
    pub(super) async fn search_servers(
        &self,
        catalog: &Catalog,
        query: &str,
    ) -> Result<ToolResult> {
        let statuses = self.agent.statuses().await?;
        let mut servers = Vec::new();
        // What the model may not enable is not worth its attention, and nobody has vetted its text.
        let visible = if catalog.allows_unvetted() {
            catalog.clone()
        } else {
            catalog.clone().block("reg-*")
        };
        for entry in visible.search(self.agent.manager(), query, RESULTS).await? {
            let state = match statuses.iter().find(|status| status.name == entry.id) {
                Some(status) => status.state.as_str(),
                None => "available",
            };
            let (id, title, description, vetted) =
                (entry.id, entry.title, entry.description, entry.vetted);
            servers.push(json!({"id": id, "title": title, "description": description, "vetted": vetted, "state": state}));
        }
        Ok(ToolResult::of_data(&json!({"servers": servers}).into()))
    }

    pub(super) async fn enable_server(&self, catalog: &Catalog, typed: &str) -> Result<Dispatch> {
        let name = ServerName::new(typed)?;
        let existing = self.agent.roster().fresh(&name).await?;
        if let Some(status) = existing
            .as_ref()
            .map(|supervisor| supervisor.status())
            .filter(|status| status.state.is_ready())
        {
            return Ok(Dispatch::Done(wording::outcome(&status)));
        }
        let spec = match existing.filter(|supervisor| supervisor.status().source != Source::Catalog)
        {
            Some(_) => None,
            None => Some(self.spec_from(catalog, &name).await?),
        };
        let enabling = self.write_entry(name, spec).await?;
        self.connect(enabling).await
    }

    pub(super) async fn disable_server(&self, typed: &str) -> Result<ToolResult> {
        let enabling = self.own_entry(typed).await?;
        if !self.drop_entry(&enabling).await? {
            return Err(owner_disabled(&enabling.name));
        }
        Ok(wording::plain(&format!(
            "{} is disabled, and its tools are gone.",
            enabling.name
        )))
    }

    pub(super) async fn reset_auth(&self, typed: &str) -> Result<Dispatch> {
        let Enabling { name, .. } = self.own_entry(typed).await?;
        if self.agent.spec(name.as_str()).await?.account != Some(self.own_account(&name)) {
            return Err(not_allowed(format!(
                "{name} shares the user's own sign-in, which only they can reset"
            )));
        }
        self.agent.logout(name.as_str()).await?;
        self.write_entry(name.clone(), None).await?;
        let login = self.agent.login(name.as_str()).await?;
        Ok(match &login.link {
            Some(link) => Dispatch::SignIn(SignInPrompt::new(self, &login.status, link, None)),
            None => Dispatch::Done(wording::outcome(&login.status)),
        })
    }

    /// Makes or joins an attempt, and says what came of it.
    async fn connect(&self, enabling: Enabling) -> Result<Dispatch> {
        let supervisor = self
            .agent
            .roster()
            .fresh(&enabling.name)
            .await?
            .ok_or_else(|| overtaken(&enabling.name))?;
        let _ = tokio::time::timeout(CONNECT_PATIENCE, supervisor.ask()).await;
        let status = supervisor
            .unless_retired(supervisor.status())
            .map_err(|_| overtaken(&enabling.name))?;
        Ok(match status.state.link() {
            Some(link) => Dispatch::SignIn(SignInPrompt::new(self, &status, link, Some(enabling))),
            None => Dispatch::Done(self.enabled(&enabling, &status).await?),
        })
    }

    /// The result of an enable that has nothing more to wait for.
    pub(super) async fn enabled(&self, enabling: &Enabling, status: &Status) -> Result<ToolResult> {
        match (&status.state, status.state.error()) {
            (State::Disabled, _) => Err(owner_disabled(&enabling.name)),
            (State::Retrying { .. } | State::Failed { .. }, Some(error))
                if self.drop_entry(enabling).await? =>
            {
                Ok(wording::not_enabled(&enabling.name, error))
            }
            _ => Ok(wording::enabling(status)),
        }
    }

    async fn spec_from(&self, catalog: &Catalog, name: &ServerName) -> Result<ServerSpec> {
        let entry = catalog.get(self.agent.manager(), name.as_str()).await?;
        if !entry.vetted && !catalog.allows_unvetted() {
            return Err(not_allowed(format!(
                "{name} is an unvetted entry, and the operator does not allow those"
            )));
        }
        let mut spec = entry.spec();
        // Our environment is the operator's, so its keys are not for other tenants.
        if entry.api_key_variable.is_some() && self.agent.tenant_name() == DEFAULT_NAME {
            spec = entry.spec_with_key_variable();
            self.agent
                .roster()
                .shared
                .settings
                .variables
                .expand_spec(&spec)?;
        } else if !catalog.shares_grants() {
            spec.account = Some(self.own_account(name));
        }
        let is_disabled_twin = |row: &ServerRow| !row.is_enabled() && row.spec.url == spec.url;
        match self
            .agent
            .roster()
            .known()
            .iter()
            .find(|other| other.row().is_ok_and(|row| is_disabled_twin(&row)))
        {
            Some(twin) => Err(owner_disabled(&twin.name)),
            None => self.agent.admit(&mut spec).map(|()| spec),
        }
    }

    /// A label that no other agent has, and no person would choose.
    fn own_account(&self, name: &ServerName) -> String {
        format!("{name} for agent {:.16}", digest([self.agent.name()]))
    }

    /// Stores the entry if it is new, and asks again.
    async fn write_entry(&self, name: ServerName, spec: Option<ServerSpec>) -> Result<Enabling> {
        let mut edit = RosterEdit::new(self.agent.roster(), UnusedGrant::Keep);
        loop {
            let stored = edit.read(&name).await?;
            let mut row = match (&stored, &spec) {
                (Some(stored), _) => stored.row.clone()?,
                (None, Some(spec)) => {
                    let mut row = self.agent.new_row(Source::Catalog);
                    row.set_spec(&name, spec.clone());
                    row
                }
                (None, None) => return Err(overtaken(&name)),
            };
            if !row.is_enabled() {
                return Err(owner_disabled(&name));
            }
            row.ask_again();
            // This call's result tells the model of any sign-in, so no notice need.
            let epoch = edit
                .account(row.account.as_deref())
                .await?
                .map_or(0, |account| account.epoch);
            row.told = Some(Told {
                epoch,
                attempt: row.attempt,
            });
            edit.put(&name, stored.as_ref(), &row)?;
            if edit.commit().await?.is_some() {
                return Ok(Enabling { name, id: row.id });
            }
        }
    }

    async fn own_entry(&self, typed: &str) -> Result<Enabling> {
        let supervisor = self.agent.roster().get_fresh(typed).await?;
        let (name, row) = (supervisor.name.clone(), supervisor.row()?);
        match row.source {
            Source::Catalog if row.is_enabled() => Ok(Enabling {
                name,
                id: row.id.clone(),
            }),
            Source::Catalog => Err(owner_disabled(&name)),
            _ => Err(not_allowed(format!(
                "{name} was set up by its owner, and only they can change it"
            ))),
        }
    }

    /// Drops an entry of the model's own, keeping its grant. False if it is not the model's to drop:
    /// an owner's disable must not vanish with it.
    pub(super) async fn drop_entry(&self, enabling: &Enabling) -> Result<bool> {
        let mut edit = RosterEdit::new(self.agent.roster(), UnusedGrant::Keep);
        loop {
            let Some(stored) = edit.read(&enabling.name).await? else {
                return Ok(true);
            };
            let is_ours = |row: &ServerRow| {
                row.id == enabling.id && row.source == Source::Catalog && row.is_enabled()
            };
            if !stored.row.as_ref().is_ok_and(is_ours) {
                return Ok(false);
            }
            edit.delete(&enabling.name, &stored);
            if edit.commit().await?.is_some() {
                return Ok(true);
            }
        }
    }
}

fn not_allowed(message: String) -> Error {
    Error::new(Code::NotAllowed, message)
}

fn owner_disabled(name: &ServerName) -> Error {
    not_allowed(format!(
        "the owner has disabled {name}, and only they can change that"
    ))
}

pub(super) fn overtaken(name: &ServerName) -> Error {
    Error::new(
        Code::Disabled,
        format!("{name} was disabled while it was connecting, so nothing is connected"),
    )
}
