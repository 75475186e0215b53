//! The tools that a model gets: its agent's servers' tools, and a few of our own.
//!
//! [`Toolset`] lists and calls them. `own_tools` defines ours, `enable` has those for the catalog, and
//! `wording` has what they say to the model.

#[cfg(feature = "catalog")]
mod enable;
mod own_tools;
mod prompt;
mod wording;

use std::time::Duration;

use mcpkeep_core::text::{excerpt, printable};
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Json, ListKind};

use self::own_tools::OwnTool;
pub use self::prompt::SignInPrompt;
pub use self::wording::error_result;
use crate::agents::{AgentHandle, tools};
use crate::call::{ToolResult, call_tool};
#[cfg(feature = "catalog")]
use crate::catalog::Catalog;
use crate::supervisor::{hints, tools_fingerprint};

/// Less than the minute after which hosts give up on a call.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_INSTRUCTION_CHARS: usize = 16_000;

/// Everything that a model loop needs: definitions, instructions, and a way to call.
///
/// No definition of ours names a server, so they stay the same as servers come and go.
///
/// ```no_run
/// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
/// let toolset = agent.toolset();
/// let (tools, system_prompt) = (toolset.definitions().await?, toolset.instructions().await?);
/// // When the model has chosen a tool:
/// let result = toolset.call("linear_list_issues", serde_json::json!({"limit": 3})).await;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Toolset {
    agent: AgentHandle,
    search_only: bool,
    #[cfg(feature = "catalog")]
    catalog: Option<Catalog>,
    sign_in_wait: Duration,
}

/// The outcome of [`Toolset::dispatch`], for an MCP endpoint that relays calls by itself.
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

impl Toolset {
    pub(crate) fn new(agent: AgentHandle) -> Self {
        Self {
            agent,
            search_only: false,
            #[cfg(feature = "catalog")]
            catalog: None,
            sign_in_wait: CONNECT_TIMEOUT,
        }
    }

    /// Offers `mcp_search_tools` and `mcp_call_tool` in place of the servers' own tools.
    #[must_use]
    pub fn with_search(mut self) -> Self {
        self.search_only = true;
        self
    }

    /// Lets the model find, enable and disable the servers of this catalog.
    #[cfg(feature = "catalog")]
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
        let mut definitions: Vec<_> = self.own_tools().map(OwnTool::definition).collect();
        if !self.search_only {
            definitions.extend(
                tools::list(&self.agent)
                    .await?
                    .iter()
                    .map(|tool| tool.definition()),
            );
        }
        Ok(definitions)
    }

    /// Changes exactly when [`Toolset::definitions`] does.
    pub async fn fingerprint(&self) -> Result<String> {
        Ok(match self.search_only {
            true => tools_fingerprint(&[]),
            false => tools_fingerprint(&self.agent.listings().await?),
        })
    }

    /// Text for the system prompt: ours, then each server's own, marked as that server's.
    pub async fn instructions(&self) -> Result<String> {
        let mut text = wording::instructions(self.search_only, self.has_catalog());
        for listing in self.agent.listings().await? {
            let own = listing.info().and_then(|info| info.instructions.as_deref());
            let own: String = own
                .unwrap_or_default()
                .trim()
                .chars()
                .take(MAX_INSTRUCTION_CHARS)
                .collect();
            if !own.is_empty() {
                text += &format!(
                    "\n\nThe server `{}` says of its own tools:",
                    listing.server()
                );
                // Quoted line by line, so that none of it can pass for ours or another server's.
                for line in printable(&own).split(['\n', '\u{2028}', '\u{2029}']) {
                    text += &format!("\n> {line}");
                }
            }
        }
        Ok(text)
    }

    /// Runs a tool that the model chose. Every failure comes as an error result that tells the
    /// model what to do next. Dropping the future cancels the call.
    pub async fn call(&self, name: &str, arguments: impl Into<Json>) -> ToolResult {
        let arguments = arguments.into();
        let mut recorder = self.agent.record_own_call(name, &arguments, None);
        let calling = async {
            match self.dispatch(name, Some(&arguments)).await? {
                Dispatch::Server {
                    server,
                    tool,
                    arguments,
                } => {
                    let arguments = arguments.unwrap_or_else(|| serde_json::json!({}).into());
                    let server = self.agent.get(&server).await?;
                    call_tool(server, (&tool, &arguments, None), &recorder, drop).await
                }
                Dispatch::Done(result) => Ok(result),
                Dispatch::SignIn(prompt) => Ok(prompt.ask_handler().await),
            }
        };
        let outcome = calling.await;
        recorder.end_with(&outcome, |_| {});
        outcome.unwrap_or_else(|error| error_result(&error))
    }

    /// Runs a tool of our own, or says which server's it is.
    pub async fn dispatch(&self, name: &str, arguments: Option<&Json>) -> Result<Dispatch> {
        if !name.starts_with("mcp_") {
            let (server, tool) = tools::resolve(&self.agent, ListKind::Tools, name).await?;
            if server
                .listing()
                .find(ListKind::Tools, &tool)
                .is_some_and(|listed| !listed.item().is_for_model)
            {
                return Err(Box::pin(tools::unknown(&self.agent, ListKind::Tools, name)).await);
            }
            let (server, arguments) = (server.name.to_string(), arguments.cloned());
            return Ok(Dispatch::Server {
                server,
                tool,
                arguments,
            });
        }
        let Some(tool) = self.own_tools().find(|tool| tool.name() == name) else {
            let hint = hints::did_you_mean(name, self.own_tools().map(OwnTool::name));
            let message = format!("there is no tool named `{}`", excerpt(name, 128));
            return Err(Error::new(Code::UnknownTool, message)
                .with_hint(hint.unwrap_or("list the tools again".into())));
        };
        let outcome = Box::pin(tool.run(self, arguments)).await;
        Ok(outcome.unwrap_or_else(|error| Dispatch::Done(error_result(&error))))
    }

    fn has_catalog(&self) -> bool {
        #[cfg(feature = "catalog")]
        return self.catalog.is_some();
        #[cfg(not(feature = "catalog"))]
        false
    }

    fn own_tools(&self) -> impl Iterator<Item = OwnTool> {
        use OwnTool::*;
        let catalog =
            self.has_catalog()
                .then_some([SearchServers, EnableServer, DisableServer, ResetAuth]);
        // A host that never lists again could not otherwise reach what the model has enabled.
        let search = (self.search_only || self.has_catalog()).then_some([SearchTools, CallTool]);
        let optional = catalog
            .into_iter()
            .flatten()
            .chain(search.into_iter().flatten());
        [ListServers, ForceReconnect].into_iter().chain(optional)
    }
}
