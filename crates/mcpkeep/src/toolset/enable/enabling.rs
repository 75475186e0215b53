//! One server that the model is enabling: storing it, connecting it, and dropping it if that fails.

use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source, State, Status};
use tokio::time::timeout;

use super::{ENABLE_AGAIN, owner_disabled};
use crate::agents::edit::{AgentEdit, Edited, UnusedGrant};
use crate::agents::{AgentHandle, sign_in};
use crate::call::ToolResult;
use crate::db::ServerRow;
use crate::db::log::last_id_of;
use crate::events::EventKind;
use crate::supervisor::demand;
use crate::supervisor::elicitation::ElicitationAnswer;
use crate::toolset::{CONNECT_TIMEOUT, Dispatch, SignInPrompt, Toolset, wording};

#[derive(Debug)]
pub(crate) struct Enabling {
    pub name: ServerName,
    /// The row's id, which tells it from a later server of that name.
    id: String,
    /// If the row is removed, the event that says why comes after this one.
    last_event: u64,
}

impl Enabling {
    /// Stores the server if it is new, and requests an attempt.
    pub(super) async fn store(
        agent: &AgentHandle,
        name: ServerName,
        spec: Option<ServerSpec>,
    ) -> Result<Self> {
        let last_event = last_id_of(agent.db().store.head().await?);
        let storing = agent.db().transact(async |tx| {
            let stored = tx.read::<ServerRow>(&agent.key(&name)).await?;
            let mut row = match (&stored, &spec) {
                (Some(stored), _) => stored.row.clone()?,
                (None, Some(spec)) => {
                    ServerRow::new(&agent.db().env, Source::Catalog, &name, spec.clone())
                }
                (None, None) => return Err(agent.unknown(name.as_str())),
            };
            if !row.is_enabled() {
                return Err(owner_disabled(&name));
            }
            row.request_attempt();
            let (id, mut edit) = (row.id.clone(), AgentEdit::new(agent, tx, UnusedGrant::Keep));
            edit.put(&name, stored.as_ref(), row).await?;
            Ok((edit.finish().await?, id))
        });
        let (edited, id) = storing.await?;
        edited.reload(agent).await?;
        Ok(Self {
            name,
            id,
            last_event,
        })
    }

    /// A server that the model enabled earlier, and may still drop.
    pub(super) async fn existing(agent: &AgentHandle, typed: &str) -> Result<Self> {
        let server = agent.get_fresh(typed).await?;
        let (name, row) = (server.name.clone(), server.row()?);
        check_model_may_drop(&name, &row)?;
        let (id, last_event) = (row.id.clone(), last_id_of(server.version()));
        Ok(Self {
            name,
            id,
            last_event,
        })
    }

    /// Makes or joins an attempt, and says how it ended.
    pub(super) async fn connect(self, toolset: &Toolset) -> Result<Dispatch> {
        let agent = &toolset.agent;
        let attempt = async {
            let server = agent.get_fresh(self.name.as_str()).await?;
            let _ = timeout(CONNECT_TIMEOUT, demand::retry(&server)).await;
            demand::unless_stopped(&server, server.status())
        };
        let status = match attempt.await {
            Ok(status) => status,
            Err(error) => return self.explain_removal(agent, error).await.map(Dispatch::Done),
        };
        let Some(link) = status.state.link() else {
            return self.result(agent, &status).await.map(Dispatch::Done);
        };
        let mut prompt = SignInPrompt::new(toolset, &status, link);
        prompt.enabling = Some(self);
        Ok(Dispatch::SignIn(prompt))
    }

    /// The result once the person has answered the prompt to sign in.
    pub async fn after_prompt(
        &self,
        prompt: &SignInPrompt,
        answer: Option<ElicitationAnswer>,
    ) -> Result<ToolResult> {
        match self.follow_answer(prompt, answer).await {
            Err(error) => self.explain_removal(&prompt.toolset.agent, error).await,
            result => result,
        }
    }

    async fn follow_answer(
        &self,
        prompt: &SignInPrompt,
        answer: Option<ElicitationAnswer>,
    ) -> Result<ToolResult> {
        let (agent, name, link) = (&prompt.toolset.agent, &self.name, &prompt.link);
        let mut failure = None;
        if let Some(ElicitationAnswer::Accept(_)) = answer {
            let waiting = timeout(
                prompt.toolset.sign_in_wait,
                sign_in::wait(agent, name.as_str(), link),
            );
            failure = waiting.await.ok().and_then(Result::err);
        }
        let status = prompt.status_now().await?;
        match (answer, failure.as_ref().map(|error| (error.code(), error))) {
            // Whatever they answered, they have signed in, or the owner has disabled the server.
            _ if status.state.is_ready() || status.state == State::Disabled => {
                self.result(agent, &status).await
            }
            (Some(ElicitationAnswer::Decline), _) | (_, Some((Code::SignInDeclined, _))) => {
                let cause = Error::new(Code::SignInDeclined, "the sign-in was declined");
                if !self.drop_server(agent, Some(&cause)).await? {
                    // The server stays, but its link should no longer be offered.
                    sign_in::cancel(agent, name.as_str(), link).await?;
                }
                Ok(self.not_enabled(&cause))
            }
            (Some(ElicitationAnswer::Cancel), _) | (_, Some((Code::SignInCancelled, _))) => {
                sign_in::cancel(agent, name.as_str(), link).await?;
                let text = format!(
                    "The user closed the sign-in to {name}, so it is not connected. Call mcp_enable_server again when they are ready."
                );
                Ok(wording::with_outcome("cancelled", &text, None))
            }
            (_, Some((Code::SignInFailed, error)))
                if self.drop_server(agent, Some(error)).await? =>
            {
                Ok(self.not_enabled(error))
            }
            _ => self.result(agent, &status).await,
        }
    }

    /// The result when there is nothing more to wait for.
    async fn result(&self, agent: &AgentHandle, status: &Status) -> Result<ToolResult> {
        match (&status.state, status.state.error()) {
            (State::Disabled, _) => Err(owner_disabled(&self.name)),
            (State::Retrying { .. } | State::Failed { .. }, Some(error))
                if self.drop_server(agent, Some(error)).await? =>
            {
                Ok(self.not_enabled(error))
            }
            _ => Ok(wording::outcome(status, ENABLE_AGAIN)),
        }
    }

    /// Removes the server and keeps its grant. False if it is not the model's to drop.
    pub(super) async fn drop_server(
        &self,
        agent: &AgentHandle,
        cause: Option<&Error>,
    ) -> Result<bool> {
        let name = &self.name;
        let is_ours =
            |row: &ServerRow| row.id == self.id && check_model_may_drop(name, row).is_ok();
        let dropping = agent
            .db()
            .transact(async |tx| match tx.read(&agent.key(name)).await? {
                Some(stored) if stored.row.as_ref().is_ok_and(is_ours) => {
                    let mut edit = AgentEdit::new(agent, tx, UnusedGrant::Keep);
                    edit.delete(name, &stored, cause)?;
                    Ok((edit.finish().await?, true))
                }
                other => Ok((Edited::default(), other.is_none())),
            });
        let (edited, is_gone) = dropping.await?;
        edited.reload(agent).await.map(|_| is_gone)
    }

    /// If the error is that the server has gone meanwhile, says why. Another enable that shared the
    /// attempt may have dropped it, and then both give the same cause.
    async fn explain_removal(&self, agent: &AgentHandle, error: Error) -> Result<ToolResult> {
        if error.code() != Code::UnknownServer {
            return Err(error);
        }
        let (name, log) = (&self.name, &agent.services.events);
        let mut events = log
            .read(Some(agent.tenant()), Some(agent.name()), self.last_event)
            .await?
            .into_iter();
        let removal =
            events.find(|event| event.kind == EventKind::Removed && event.server == name.as_str());
        let cause = removal.and_then(|event| event.error).ok_or_else(|| {
            Error::new(
                Code::Disabled,
                format!("{name} was disabled while it was connecting, so nothing is connected"),
            )
        })?;
        Ok(self.not_enabled(&cause))
    }

    /// The cause's hint is left out, since it is about a server that no longer exists.
    fn not_enabled(&self, cause: &Error) -> ToolResult {
        let name = &self.name;
        if cause.code() == Code::SignInDeclined {
            let text = format!(
                "The user declined to sign in to {name}. Nothing is connected. Ask them before you try again."
            );
            return wording::with_outcome("declined", &text, None);
        }
        let (code, message) = (cause.code(), wording::quoted(cause.message()));
        let text =
            format!("{name} could not be connected, and is not enabled. Error {code}: {message}.");
        wording::with_outcome("failed", &text, None)
    }
}

/// The owner's decisions are stored in the row. If the model could drop such a row, it could enable
/// the server again without them.
fn check_model_may_drop(name: &ServerName, row: &ServerRow) -> Result<()> {
    let why = match row.source {
        Source::Catalog if !row.is_enabled() => return Err(owner_disabled(name)),
        Source::Catalog if row.tools_off.is_empty() => return Ok(()),
        Source::Catalog => "has tools that its owner switched off",
        _ => "was set up by its owner",
    };
    Err(Error::new(
        Code::NotAllowed,
        format!("{name} {why}, and only they can change it"),
    ))
}
