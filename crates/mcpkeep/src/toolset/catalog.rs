//! The tools by which a model finds, enables and disables servers. It can name only a catalog's id:
//! never a URL or a command.

use mcpkeep_core::{Code, Result, ServerName, ServerSpec, Source, State, Status, digest};
use serde_json::json;

use super::entry::{Enabling, not_allowed, owner_disabled};
use super::own::CONNECT_TIMEOUT;
use super::{Dispatch, SignInPrompt, Toolset, wording};
use crate::records::ServerRow;
use crate::{Agent, Catalog, DEFAULT_NAME, ToolResult};

const RESULTS: usize = 10;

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
        match self.enable(catalog, typed).await {
            Err(error) if error.code() == Code::UnknownServer => {
                Ok(Dispatch::Done(wording::not_in_catalog(&error)))
            }
            outcome => outcome,
        }
    }

    async fn enable(&self, catalog: &Catalog, typed: &str) -> Result<Dispatch> {
        let name = match ServerName::new(typed) {
            Ok(name) => name,
            // The catalog's refusal, unlike the name's, does not advise adding a URL.
            Err(_) => catalog.get(self.agent.manager(), typed).await?.id,
        };
        let existing = self.agent.roster().fresh(&name).await?;
        if let Some(status) = existing
            .as_ref()
            .map(|supervisor| supervisor.status())
            .filter(|status| status.state.is_ready())
        {
            return Ok(Dispatch::Done(wording::enabling(&self.agent, &status)));
        }
        let spec = match existing.filter(|supervisor| supervisor.status().source != Source::Catalog)
        {
            Some(_) => None,
            None => match self.spec_from(catalog, &name).await {
                Err(error) if error.code() == Code::VariableUnset => {
                    return Ok(Dispatch::Done(wording::variable_unset(&name, &error)));
                }
                spec => Some(spec?),
            },
        };
        let enabling = self.write_entry(name, spec).await?;
        self.connect(enabling).await
    }

    pub(super) async fn disable_server(&self, typed: &str) -> Result<ToolResult> {
        loop {
            let enabling = self.own_entry(typed).await?;
            // Otherwise the row has changed since, and the next look says how.
            if self.drop_entry(&enabling, None).await? {
                let text = format!("{} is disabled, and its tools are gone.", enabling.name);
                return Ok(wording::plain(&text));
            }
        }
    }

    pub(super) async fn reset_auth(&self, typed: &str) -> Result<Dispatch> {
        let Enabling { name, .. } = self.own_entry(typed).await?;
        if self.agent.spec(name.as_str()).await?.account != Some(self.own_account(&name)) {
            return Err(not_allowed(format!(
                "{name} uses the user's own sign-in or key, which only they can reset"
            )));
        }
        let login = self.agent.sign_in_afresh(name.as_str()).await?;
        Ok(match &login.link {
            Some(link) => Dispatch::SignIn(SignInPrompt::new(self, &login.status, link, None)),
            None => Dispatch::Done(wording::outcome(&self.agent, &login.status)),
        })
    }

    /// Makes or joins an attempt, and says what came of it.
    async fn connect(&self, enabling: Enabling) -> Result<Dispatch> {
        let attempt = async {
            let supervisor = self
                .agent
                .roster()
                .get_fresh(enabling.name.as_str())
                .await?;
            let _ = tokio::time::timeout(CONNECT_TIMEOUT, supervisor.ask()).await;
            supervisor.unless_retired(supervisor.status())
        };
        let status = match attempt.await {
            Err(error) if error.code() == Code::UnknownServer => {
                return self.overtaken(&enabling).await.map(Dispatch::Done);
            }
            status => status?,
        };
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
                if self.drop_entry(enabling, Some(error)).await? =>
            {
                Ok(wording::not_enabled(&enabling.name, error))
            }
            _ => Ok(wording::enabling(&self.agent, status)),
        }
    }

    async fn spec_from(&self, catalog: &Catalog, name: &ServerName) -> Result<ServerSpec> {
        let entry = catalog.get(self.agent.manager(), name.as_str()).await?;
        if !entry.vetted && !catalog.allows_unvetted() {
            return Err(not_allowed(format!(
                "{name} is an unvetted entry, and the operator does not allow those"
            )));
        }
        // Our environment is the operator's, so its keys are not for other tenants.
        let mut spec = match self.agent.tenant_name() {
            DEFAULT_NAME => entry.spec_with_key_variable(),
            _ => entry.spec(),
        };
        if spec.trusted {
            self.agent
                .roster()
                .shared
                .settings
                .variables
                .expand_spec(&spec)?;
        }
        if !catalog.shares_grants() && !spec.has_authorization_header() {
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
            None => {
                // The catalog's author is the operator, on whoever's behalf the model runs.
                let agent = &self.agent;
                Agent::new(agent.manager(), agent.tenant_name(), agent.name()).admit(&mut spec)?;
                Ok(spec)
            }
        }
    }

    /// A label that no other agent has, and no person would choose.
    fn own_account(&self, name: &ServerName) -> String {
        format!("{name} for agent {:.16}", digest([self.agent.name()]))
    }
}
