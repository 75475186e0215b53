//! A sign-in that one of our own tools needs from the person.

use std::time::Duration;

use mcpkeep_core::{Link, Result, ServerName, Status};

use super::{Toolset, wording};
use crate::{Elicitation, ElicitationAnswer, ToolResult};

const ANSWER_PATIENCE: Duration = Duration::from_secs(600);
const RECHECK_PATIENCE: Duration = Duration::from_secs(10);

/// Put it to the person if there is a way to, then [`finish`](SignInPrompt::finish) it.
#[derive(Debug)]
#[must_use]
pub struct SignInPrompt {
    toolset: Toolset,
    server: ServerName,
    link: Link,
}

impl SignInPrompt {
    pub(super) fn new(toolset: &Toolset, status: &Status, link: &Link) -> Self {
        Self {
            toolset: toolset.clone(),
            server: status.name.clone(),
            link: link.clone(),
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

    /// The tool's result, given what the person answered, or `None` if they could not be asked.
    pub async fn finish(self, answer: Option<ElicitationAnswer>) -> ToolResult {
        self.outcome(answer)
            .await
            .unwrap_or_else(|error| ToolResult::for_error(&error))
    }

    async fn outcome(&self, _answer: Option<ElicitationAnswer>) -> Result<ToolResult> {
        // The person may have signed in while the question was open.
        let supervisor = self
            .toolset
            .agent
            .roster()
            .get_fresh(self.server.as_str())
            .await?;
        if let Some(account) = supervisor.intent().account {
            account.reload().await?;
        }
        Ok(wording::outcome(
            &self
                .toolset
                .agent
                .check(self.server.as_str(), RECHECK_PATIENCE)
                .await?,
        ))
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
        let answer = tokio::time::timeout(ANSWER_PATIENCE, asking)
            .await
            .unwrap_or(ElicitationAnswer::Cancel);
        self.finish(Some(answer)).await
    }
}
