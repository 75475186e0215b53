//! Our own tools: their definitions, and which code runs each.

use std::time::Duration;

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Json, Object};
use serde_json::{Map, Value, json};

use super::{CONNECT_TIMEOUT, Dispatch, SignInPrompt, Toolset, wording};
use crate::agents::{AgentHandle, checks, servers, tools};
use crate::call::ToolResult;

/// How long a list or search waits for first attempts, so that it has something to say.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
const TOOLS_FOUND: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnTool {
    ListServers,
    ForceReconnect,
    SearchServers,
    EnableServer,
    DisableServer,
    ResetAuth,
    SearchTools,
    CallTool,
}

impl OwnTool {
    /// Its name, its description, and its one required string with that string's description.
    fn text(
        self,
    ) -> (
        &'static str,
        &'static str,
        Option<(&'static str, &'static str)>,
    ) {
        let server = Some(("server", "The server's name, as mcp_list_servers gives it."));
        match self {
            Self::ListServers => (
                "mcp_list_servers",
                "List the MCP servers behind these tools, each with its state, its number of tools, and what is \
                 in the way if it is not ready. Use it when a tool is missing or keeps failing.",
                None,
            ),
            Self::ForceReconnect => (
                "mcp_force_reconnect",
                "Connect to one MCP server afresh. If the user has to sign in, the result has a link to show them.",
                server,
            ),
            Self::SearchServers => (
                "mcp_search_servers",
                "Search the catalog of MCP servers that can be enabled. Use it when the user's request needs a \
                 service that you have no tools for.",
                Some((
                    "query",
                    "A product's name, or a few words for what it should do.",
                )),
            ),
            Self::EnableServer => (
                "mcp_enable_server",
                "Enable a server from the catalog and connect to it. The result says whether its tools are ready, \
                 or has a sign-in link to show the user. It is safe to repeat.",
                Some(("server", "The id that mcp_search_servers gave.")),
            ),
            Self::DisableServer => (
                "mcp_disable_server",
                "Disable a server that you enabled, when its tools are no longer needed.",
                server,
            ),
            Self::ResetAuth => (
                "mcp_reset_auth",
                "Forget the sign-in of a server that you enabled, and start a new one. Use it only when the user \
                 wants another account, or the sign-in keeps being refused.",
                server,
            ),
            Self::SearchTools => (
                "mcp_search_tools",
                "Find tools of the connected servers. Gives the best matches with their full schemas, to be called \
                 with mcp_call_tool.",
                Some((
                    "query",
                    "A few words for what the tool should do, or its exact name.",
                )),
            ),
            Self::CallTool => (
                "mcp_call_tool",
                "Call a tool that mcp_search_tools found, also one that is not in your list of tools.",
                Some(("name", "The tool's name, exactly as it was found.")),
            ),
        }
    }

    pub fn name(self) -> &'static str {
        self.text().0
    }

    pub fn definition(self) -> Json {
        let (name, description, required) = self.text();
        let string = |(name, description): (&str, &str)| {
            (
                name.to_owned(),
                json!({"type": "string", "description": description}),
            )
        };
        let mut properties: Map<String, Value> = required.map(string).into_iter().collect();
        let mut definition = json!({"name": name, "description": description});
        match self {
            // It does whatever the tool that it calls does, so it is as dangerous as any.
            Self::CallTool => {
                let description = "The arguments, as the tool's input schema describes them.";
                properties.insert("arguments".into(), json!({"type": "object", "description": description, "additionalProperties": true}));
                definition["annotations"] =
                    json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": true});
            }
            Self::ListServers | Self::SearchServers | Self::SearchTools => {
                definition["annotations"] = json!({"readOnlyHint": true})
            }
            _ => {
                let is_destructive = matches!(self, Self::ResetAuth | Self::DisableServer);
                definition["annotations"] =
                    json!({"readOnlyHint": false, "destructiveHint": is_destructive});
            }
        }
        let required: Vec<_> = required.iter().map(|(name, _)| name).collect();
        definition["inputSchema"] =
            json!({"type": "object", "properties": properties, "required": required});
        definition.into()
    }

    pub async fn run(self, toolset: &Toolset, arguments: Option<&Json>) -> Result<Dispatch> {
        let arguments = arguments.and_then(|arguments| Object::parse(arguments).ok());
        let (agent, arguments) = (&toolset.agent, arguments.unwrap_or_default());
        let text = match self.text() {
            (tool, _, Some((name, _))) => arguments.string(name).ok_or_else(|| {
                Error::new(
                    Code::InvalidArguments,
                    format!("{tool} needs the string `{name}`"),
                )
            })?,
            _ => String::new(),
        };
        #[cfg(feature = "catalog")]
        if let Some(catalog) = &toolset.catalog {
            use super::enable;
            match self {
                Self::SearchServers => return enable::search(agent, catalog, &text).await,
                Self::EnableServer => return enable::enable(toolset, catalog, &text).await,
                Self::DisableServer => return enable::disable(agent, &text).await,
                Self::ResetAuth => return enable::reset_auth(toolset, &text).await,
                _ => {}
            }
        }
        match self {
            Self::ListServers => list_servers(agent).await.map(Dispatch::Done),
            Self::ForceReconnect => force_reconnect(toolset, &text).await,
            Self::SearchTools => search_tools(agent, &text).await.map(Dispatch::Done),
            Self::CallTool => call_tool(toolset, &text, &arguments).await,
            _ => Err(Error::new(Code::UnknownTool, "there is no catalog")),
        }
    }
}

async fn list_servers(agent: &AgentHandle) -> Result<ToolResult> {
    checks::wait_settled(agent, LIST_TIMEOUT).await?;
    let servers: Vec<_> = agent
        .statuses()
        .await?
        .iter()
        .map(wording::status)
        .collect();
    Ok(wording::data(&json!({"servers": servers}).into()))
}

async fn force_reconnect(toolset: &Toolset, server: &str) -> Result<Dispatch> {
    let reconnecting = servers::reconnect(&toolset.agent, server);
    let status = match tokio::time::timeout(CONNECT_TIMEOUT, reconnecting).await {
        Ok(status) => status?,
        Err(_) => toolset.agent.get(server).await?.status(),
    };
    Ok(match status.state.link() {
        Some(link) => Dispatch::SignIn(SignInPrompt::new(toolset, &status, link)),
        None => Dispatch::Done(wording::outcome(&status, wording::TRY_AGAIN)),
    })
}

async fn search_tools(agent: &AgentHandle, query: &str) -> Result<ToolResult> {
    let all_listed = agent
        .listings()
        .await?
        .iter()
        .all(|listing| listing.info().is_some());
    checks::wait_settled(
        agent,
        if all_listed {
            Duration::ZERO
        } else {
            LIST_TIMEOUT
        },
    )
    .await?;
    let mut found = Object::new().with(
        "tools",
        Json::of(&tools::search(agent, query, TOOLS_FOUND).await?),
    );
    if let Some(note) = wording::unsearched(&agent.statuses().await?) {
        found.set("note", Json::of(&note));
    }
    Ok(wording::data(&found.to_json()))
}

async fn call_tool(toolset: &Toolset, name: &str, call: &Object) -> Result<Dispatch> {
    let arguments = call.get("arguments");
    // Arguments beside `name` are refused: running the tool without them would look like a success.
    let are_misplaced = arguments.is_none() && call.len() > 1;
    // Models often send an object inside a string.
    let unwrapped = arguments
        .and_then(|arguments| arguments.decode::<String>().ok())
        .and_then(|text| text.parse().ok());
    let arguments = unwrapped
        .or_else(|| arguments.cloned())
        .filter(|arguments| arguments.as_str() != "null");
    if name == OwnTool::CallTool.name()
        || are_misplaced
        || arguments
            .as_ref()
            .is_some_and(|arguments| Object::parse(arguments).is_err())
    {
        return Err(Error::new(
            Code::InvalidArguments,
            "mcp_call_tool takes another tool's `name`, and that tool's arguments as an object in `arguments`",
        ));
    }
    Box::pin(toolset.dispatch(name, arguments.as_ref())).await
}
