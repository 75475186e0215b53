//! A sign-in that one of our own tools needs from the person.

use std::time::Duration;

use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::{Link, Result, ServerName, State, Status};

use super::{Toolset, wording};
use crate::agents::checks;
use crate::call::ToolResult;
use crate::supervisor::elicitation::{ANSWER_TIMEOUT, Elicitation, ElicitationAnswer};

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// Put it to the person if there is a way to, then [`finish`](SignInPrompt::finish) it.
#[derive(Debug)]
#[must_use]
pub struct SignInPrompt {
    pub(super) toolset: Toolset,
    pub(super) server: ServerName,
    pub(super) link: Link,
    /// Set when the model is enabling the server. The answer then decides whether it stays.
    #[cfg(feature = "catalog")]
    pub(super) enabling: Option<super::enable::Enabling>,
}

impl SignInPrompt {
    pub(super) fn new(toolset: &Toolset, status: &Status, link: &Link) -> Self {
        Self {
            toolset: toolset.clone(),
            server: status.name.clone(),
            link: link.clone(),
            #[cfg(feature = "catalog")]
            enabling: None,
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
        let finishing = async {
            #[cfg(feature = "catalog")]
            if let Some(enabling) = &self.enabling {
                return enabling.after_prompt(&self, answer).await;
            }
            self.report(answer).await
        };
        finishing
            .await
            .unwrap_or_else(|error| wording::error_result(&error))
    }

    async fn report(&self, answer: Option<ElicitationAnswer>) -> Result<ToolResult> {
        let status = self.status_now().await?;
        let account = self
            .toolset
            .agent
            .get(self.server.as_str())
            .await?
            .intent()
            .account;
        let waiting = SignInProgress::Waiting(self.link.clone());
        let is_live = account.is_some_and(|account| account.progress() == waiting);
        Ok(match answer {
            _ if !is_live || status.state == State::Disabled => {
                wording::outcome(&status, wording::TRY_AGAIN)
            }
            Some(ElicitationAnswer::Decline) => wording::declined_for_now(&status, &self.link),
            _ => wording::sign_in_needed(&status, &self.link, wording::TRY_AGAIN),
        })
    }

    /// The person may have signed in, in another process, while they were being asked.
    pub(super) async fn status_now(&self) -> Result<Status> {
        let (agent, name) = (&self.toolset.agent, self.server.as_str());
        if let Some(account) = agent.get_fresh(name).await?.intent().account {
            account.reload().await?;
        }
        checks::check(agent, name, CHECK_TIMEOUT).await
    }

    /// Asks through the program's elicitation handler, if it has one, and finishes.
    pub(super) async fn ask_handler(self) -> ToolResult {
        let agent = &self.toolset.agent;
        let Some(handler) = agent.services.settings.elicitation.clone() else {
            return self.finish(None).await;
        };
        let asking = handler.elicit(Elicitation {
            tenant: agent.tenant().to_owned(),
            agent: agent.name().to_owned(),
            server: self.server.clone(),
            message: self.message(),
            schema: None,
            url: Some(self.url().to_owned()),
        });
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, asking).await;
        self.finish(Some(answer.unwrap_or(ElicitationAnswer::Cancel)))
            .await
    }
}
