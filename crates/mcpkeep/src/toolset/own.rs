//! Our own tools: their definitions, and what each does.

use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Json, Object};
use serde_json::json;

use super::{Dispatch, SignInPrompt, Toolset, wording};
use crate::ToolResult;

/// How long a list of servers waits for first attempts, so that it says more than `connecting`.
const LIST_PATIENCE: Duration = Duration::from_secs(2);
/// Less than the minute after which hosts give up on a call.
pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnTool {
    ListServers,
    ForceReconnect,
}

impl OwnTool {
    pub fn name(self) -> &'static str {
        match self {
            Self::ListServers => "mcp_list_servers",
            Self::ForceReconnect => "mcp_force_reconnect",
        }
    }

    pub fn definition(self) -> Json {
        let text = |description: &str| json!({"type": "string", "description": description});
        let (description, properties, required) = match self {
            Self::ListServers => (
                "List the MCP servers behind these tools, each with its state, its number of tools, and \
                 what is in the way if it is not ready. Use it when a tool is missing or keeps failing.",
                json!({}),
                json!([]),
            ),
            Self::ForceReconnect => (
                "Connect to one MCP server afresh. If the user has to sign in, the result has a link to show them.",
                json!({"server": text("The server's name, as mcp_list_servers gives it.")}),
                json!(["server"]),
            ),
        };
        let annotations =
            json!({"readOnlyHint": self == Self::ListServers, "destructiveHint": false});
        let schema = json!({"type": "object", "properties": properties, "required": required});
        json!({"name": self.name(), "description": description, "inputSchema": schema, "annotations": annotations}).into()
    }
}

impl Toolset {
    pub(super) async fn run(&self, tool: OwnTool, arguments: Option<&Json>) -> Result<Dispatch> {
        let arguments = arguments
            .and_then(|arguments| Object::parse(arguments).ok())
            .unwrap_or_default();
        let text = |name: &str| {
            let missing = || {
                Error::new(
                    Code::InvalidArguments,
                    format!("{} needs the string `{name}`", tool.name()),
                )
            };
            arguments
                .string(name)
                .ok_or_else(|| missing().with_hint("call it again with that argument"))
        };
        match tool {
            OwnTool::ListServers => self.list_servers().await.map(Dispatch::Done),
            OwnTool::ForceReconnect => self.force_reconnect(&text("server")?).await,
        }
    }

    async fn list_servers(&self) -> Result<ToolResult> {
        self.agent.wait_settled(LIST_PATIENCE).await?;
        Ok(ToolResult::of_data(
            &json!({"servers": self.agent.statuses().await?}),
        ))
    }

    async fn force_reconnect(&self, server: &str) -> Result<Dispatch> {
        let status =
            match tokio::time::timeout(CONNECT_PATIENCE, self.agent.reconnect(server)).await {
                Ok(status) => status?,
                Err(_) => self.agent.status(server).await?,
            };
        Ok(match status.state.link() {
            Some(link) => Dispatch::SignIn(SignInPrompt::new(self, &status, link)),
            None => Dispatch::Done(wording::outcome(&status)),
        })
    }
}
