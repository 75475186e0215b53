//! A sign-in that one of our own tools needs from the person.

use std::time::Duration;

use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::{Code, Error, Link, Result, ServerName, State, Status};
use tokio::time::timeout;

use super::entry::Enabling;
use super::{Toolset, wording};
use crate::{Elicitation, ElicitationAnswer, ToolResult};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);
const RECHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// Put it to the person if there is a way to, then [`finish`](SignInPrompt::finish) it.
#[derive(Debug)]
#[must_use]
pub struct SignInPrompt {
    toolset: Toolset,
    server: ServerName,
    link: Link,
    /// Set when the model is enabling the server, in which case the answer decides whether it stays.
    enabling: Option<Enabling>,
}

impl SignInPrompt {
    pub(super) fn new(
        toolset: &Toolset,
        status: &Status,
        link: &Link,
        enabling: Option<Enabling>,
    ) -> Self {
        Self {
            toolset: toolset.clone(),
            server: status.name.clone(),
            link: link.clone(),
            enabling,
        }
    }

    /// The link to open.
    pub fn url(&self) -> &str {
        self.link.url()
    }

    /// What to ask the person.
    pub fn message(&self) -> String {
        format!("Sign in to {} so that its tools can be used.", self.server)
    }

    /// The tool's result, given what the person answered, or `None` if they could not be asked. If
    /// they accepted an enable, it first waits a bounded time for the sign-in.
    pub async fn finish(self, answer: Option<ElicitationAnswer>) -> ToolResult {
        let result = match &self.enabling {
            Some(enabling) => match self.finish_enabling(enabling, answer).await {
                Err(error) if error.code() == Code::UnknownServer => {
                    self.toolset.overtaken(enabling).await
                }
                result => result,
            },
            None => self.report(answer).await,
        };
        result.unwrap_or_else(|error| ToolResult::for_error(&error))
    }

    async fn report(&self, answer: Option<ElicitationAnswer>) -> Result<ToolResult> {
        let (agent, status) = (&self.toolset.agent, self.status_now().await?);
        let account = agent
            .roster()
            .get(self.server.as_str())
            .await?
            .intent()
            .account;
        let is_live = account.is_some_and(|account| {
            account.progress() == SignInProgress::Waiting(self.link.clone())
        });
        Ok(match answer {
            _ if !is_live || status.state == State::Disabled => wording::outcome(agent, &status),
            Some(ElicitationAnswer::Decline) => {
                wording::declined_for_now(agent, &status, &self.link)
            }
            _ => wording::sign_in_needed(agent, &status, &self.link, "try again"),
        })
    }

    async fn finish_enabling(
        &self,
        enabling: &Enabling,
        answer: Option<ElicitationAnswer>,
    ) -> Result<ToolResult> {
        let (agent, name) = (&self.toolset.agent, self.server.as_str());
        let setback = match answer {
            Some(ElicitationAnswer::Accept(_)) => timeout(
                self.toolset.sign_in_wait,
                agent.wait_for_sign_in(name, &self.link),
            )
            .await
            .ok()
            .and_then(Result::err),
            _ => None,
        };
        let status = self.status_now().await?;
        match (answer, setback.as_ref().map(|error| (error.code(), error))) {
            // However they answered, they have signed in, or the owner has had the last word.
            _ if status.state.is_ready() || status.state == State::Disabled => {
                self.toolset.enabled(enabling, &status).await
            }
            (Some(ElicitationAnswer::Decline), _) | (_, Some((Code::SignInDeclined, _))) => {
                let cause = Error::new(Code::SignInDeclined, "the sign-in was declined");
                if !self.toolset.drop_entry(enabling, Some(&cause)).await? {
                    // The server stays, but nothing should go on offering its link.
                    agent.cancel_sign_in(name, &self.link).await?;
                }
                Ok(wording::declined(&self.server))
            }
            (Some(ElicitationAnswer::Cancel), _) | (_, Some((Code::SignInCancelled, _))) => {
                agent.cancel_sign_in(name, &self.link).await?;
                Ok(wording::cancelled(&self.server))
            }
            (_, Some((Code::SignInFailed, error)))
                if self.toolset.drop_entry(enabling, Some(error)).await? =>
            {
                Ok(wording::not_enabled(&self.server, error))
            }
            _ => self.toolset.enabled(enabling, &status).await,
        }
    }

    /// The person may have signed in, in another process, while the question was open.
    async fn status_now(&self) -> Result<Status> {
        let agent = &self.toolset.agent;
        if let Some(account) = agent
            .roster()
            .get_fresh(self.server.as_str())
            .await?
            .intent()
            .account
        {
            account.reload().await?;
        }
        agent.check(self.server.as_str(), RECHECK_TIMEOUT).await
    }

    pub(super) async fn ask_handler(self) -> ToolResult {
        let agent = &self.toolset.agent;
        let Some(handler) = agent.roster().shared.settings.elicitation.clone() else {
            return self.finish(None).await;
        };
        let asking = handler.elicit(Elicitation {
            tenant: agent.tenant_name().to_owned(),
            agent: agent.name().to_owned(),
            server: self.server.clone(),
            message: self.message(),
            schema: None,
            url: Some(self.url().to_owned()),
        });
        let answer = timeout(ANSWER_TIMEOUT, asking)
            .await
            .unwrap_or(ElicitationAnswer::Cancel);
        self.finish(Some(answer)).await
    }
}
