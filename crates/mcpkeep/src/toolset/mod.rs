//! An agent's tools as a model sees them: its servers' tools, and a few of our own.

mod own;
mod prompt;
mod wording;

use mcpkeep_core::text::printable;
use mcpkeep_core::{Code, Error, Result, digest};
use mcpkeep_wire::{Json, ListKind};

use self::own::OwnTool;
pub use self::prompt::SignInPrompt;
use crate::{Agent, ToolResult, advice};

const LONGEST_INSTRUCTIONS: usize = 16_000;

/// Everything that a model loop needs: definitions, instructions, and a way to call.
///
/// No definition of ours names a server, so they stay the same as servers come and go.
#[derive(Debug, Clone)]
pub struct Toolset {
    agent: Agent,
}

/// What a call by a model comes to, for an MCP endpoint that relays and asks by itself.
#[derive(Debug)]
pub enum Dispatch {
    /// It is for a server, and has not been sent.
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
        }
    }
}

impl Toolset {
    /// MCP tool definitions: ours first, then each server's, in a stable order. It connects nothing.
    pub async fn definitions(&self) -> Result<Vec<Json>> {
        let tools = self.agent.tools().await?;
        Ok(self
            .own_tools()
            .map(OwnTool::definition)
            .chain(tools.iter().map(|tool| tool.definition()))
            .collect())
    }

    /// Changes exactly when [`Toolset::definitions`] does.
    pub async fn fingerprint(&self) -> Result<String> {
        let offers = self.agent.offers().await?;
        Ok(digest(
            offers
                .iter()
                .map(|offer| offer.fingerprint(ListKind::Tools))
                .filter(|print| !print.is_empty()),
        ))
    }

    /// Text for the system prompt: ours, then each server's own, marked as that server's.
    pub async fn instructions(&self) -> Result<String> {
        let mut text = wording::INSTRUCTIONS.to_owned();
        for offer in self.agent.offers().await? {
            let Some(own) = offer.info().and_then(|info| info.instructions.as_deref()) else {
                continue;
            };
            let own = printable(
                &own.trim()
                    .chars()
                    .take(LONGEST_INSTRUCTIONS)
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
        [OwnTool::ListServers, OwnTool::ForceReconnect].into_iter()
    }
}
