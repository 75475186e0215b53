//! An agent's tools as a model sees them: its servers' tools, and a few of our own.

mod catalog;
mod entry;
mod own;
mod prompt;
mod wording;

use std::time::Duration;

use mcpkeep_core::text::printable;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Json, ListKind};

use self::own::OwnTool;
pub use self::prompt::SignInPrompt;
pub(crate) use self::wording::sign_in as sign_in_text;
use crate::offer::tools_fingerprint;
use crate::{Agent, Catalog, ToolResult, advice};

const MAX_INSTRUCTIONS: usize = 16_000;

/// Everything that a model loop needs: definitions, instructions, and a way to call.
///
/// No definition of ours names a server, so they stay the same as servers come and go.
#[derive(Debug, Clone)]
pub struct Toolset {
    agent: Agent,
    search_only: bool,
    catalog: Option<Catalog>,
    sign_in_wait: Duration,
}

/// What a call by a model comes to, for an MCP endpoint that relays and asks by itself.
#[derive(Debug)]
#[non_exhaustive]
pub enum Dispatch {
    /// It is for a server, and has not been sent.
    #[non_exhaustive]
    Server {
        /// Which one.
        server: String,
        /// That server's own name for the tool.
        tool: String,
        /// What to call it with.
        arguments: Option<Json>,
    },
    /// It was one of our own tools, and this is the result.
    Done(ToolResult),
    /// It was one of our own tools, and the person has to sign in.
    SignIn(SignInPrompt),
}

impl Agent {
    /// Its tools, for a model loop.
    pub fn toolset(&self) -> Toolset {
        Toolset {
            agent: self.clone(),
            search_only: false,
            catalog: None,
            sign_in_wait: own::CONNECT_TIMEOUT,
        }
    }
}

impl Toolset {
    /// Offers `mcp_search_tools` and `mcp_call_tool` in place of the servers' own tools.
    #[must_use]
    pub fn with_search(mut self) -> Self {
        self.search_only = true;
        self
    }

    /// Lets the model find, enable and disable the servers of this catalog.
    #[must_use]
    pub fn with_catalog(mut self, catalog: Catalog) -> Self {
        self.catalog = Some(catalog);
        self
    }

    /// How long `mcp_enable_server` waits for a sign-in that the person agreed to. Default: 45
    /// seconds, since hosts give up on a call after a minute.
    #[must_use]
    pub fn with_sign_in_wait(mut self, wait: Duration) -> Self {
        self.sign_in_wait = wait;
        self
    }

    /// MCP tool definitions: ours first, then each server's, in a stable order. It connects nothing.
    pub async fn definitions(&self) -> Result<Vec<Json>> {
        let tools = if self.search_only {
            Vec::new()
        } else {
            self.agent.tools().await?
        };
        Ok(self
            .own_tools()
            .map(OwnTool::definition)
            .chain(tools.iter().map(|tool| tool.definition()))
            .collect())
    }

    /// Changes exactly when [`Toolset::definitions`] does.
    pub async fn fingerprint(&self) -> Result<String> {
        let offers = if self.search_only {
            Vec::new()
        } else {
            self.agent.offers().await?
        };
        Ok(tools_fingerprint(&offers))
    }

    /// Text for the system prompt: ours, then each server's own, marked as that server's.
    pub async fn instructions(&self) -> Result<String> {
        let mut text = wording::instructions(self.search_only, self.catalog.is_some());
        for offer in self.agent.offers().await? {
            let Some(own) = offer.info().and_then(|info| info.instructions.as_deref()) else {
                continue;
            };
            let own = printable(
                &own.trim()
                    .chars()
                    .take(MAX_INSTRUCTIONS)
                    .collect::<String>(),
            );
            if !own.is_empty() {
                text += &format!("\n\nThe server `{}` says of its own tools:", offer.server());
                // Quoted line by line, so that none of it can pass for ours or another server's.
                own.split(['\n', '\u{2028}', '\u{2029}'])
                    .for_each(|line| text += &format!("\n> {line}"));
            }
        }
        Ok(text)
    }

    /// Runs a tool that the model chose. Every failure comes as an error result that tells the
    /// model what to do next.
    pub async fn call(&self, name: &str, arguments: impl Into<Json>) -> ToolResult {
        let arguments = arguments.into();
        let calling = async {
            match self.dispatch(name, Some(&arguments)).await? {
                Dispatch::Server {
                    server,
                    tool,
                    arguments,
                } => {
                    self.agent
                        .call_tool(
                            &server,
                            &tool,
                            arguments.unwrap_or_else(|| serde_json::json!({}).into()),
                        )
                        .await
                }
                Dispatch::Done(result) => Ok(result),
                Dispatch::SignIn(prompt) => Ok(prompt.ask_handler().await),
            }
        };
        calling
            .await
            .unwrap_or_else(|error: Error| ToolResult::for_error(&error))
    }

    /// Runs a tool of our own, or says which server's it is.
    pub async fn dispatch(&self, name: &str, arguments: Option<&Json>) -> Result<Dispatch> {
        if !name.starts_with("mcp_") {
            let (server, tool) = self.agent.resolve(ListKind::Tools, name).await?;
            let offer = self.agent.offer(&server).await?;
            let listed = offer.find(ListKind::Tools, &tool);
            if listed.is_some_and(|listed| !listed.item().is_for_model) {
                return Err(Box::pin(self.agent.unknown_exposed(ListKind::Tools, name)).await);
            }
            return Ok(Dispatch::Server {
                server,
                tool,
                arguments: arguments.cloned(),
            });
        }
        let Some(tool) = self.own_tools().find(|tool| tool.name() == name) else {
            let (known, otherwise) = (
                self.own_tools().map(OwnTool::name),
                "list the tools again".to_owned(),
            );
            return Err(advice::unknown(
                Code::UnknownTool,
                "there is no tool named",
                name,
                known,
                otherwise,
            ));
        };
        let outcome = Box::pin(self.run(tool, arguments)).await;
        Ok(outcome.unwrap_or_else(|error| Dispatch::Done(ToolResult::for_error(&error))))
    }

    fn own_tools(&self) -> impl Iterator<Item = OwnTool> {
        use OwnTool::*;
        let has_catalog = self.catalog.is_some();
        let catalog = [SearchServers, EnableServer, DisableServer, ResetAuth]
            .into_iter()
            .filter(move |_| has_catalog);
        // A host that never lists again could not otherwise reach what the model has enabled.
        let search = (self.search_only || has_catalog).then_some([SearchTools, CallTool]);
        [ListServers, ForceReconnect]
            .into_iter()
            .chain(catalog)
            .chain(search.into_iter().flatten())
    }
}
