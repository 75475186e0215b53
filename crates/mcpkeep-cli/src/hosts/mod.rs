//! Agent hosts' configuration files: reading their servers, and putting mcpkeep in them.
//!
//! [`Host`] knows where each host's files are. A [`document::Document`] is one parsed file, [`read`]
//! turns its entries into specs, and [`install`] edits it.

pub mod copies;
pub mod document;
pub mod edit;
mod host;
pub mod import;
pub mod install;
pub mod matching;
pub mod names;
pub mod own_servers;
pub mod places;
mod plain_http;
pub mod project;
pub mod read;
pub mod references;
pub mod secrets;

use mcpkeep::{Agent, Result, ServerName, ServerSpec, Source, State};

pub use self::host::Host;

/// One of the agent's servers.
#[derive(Clone)]
pub struct Stored {
    pub name: ServerName,
    /// An error if its row is damaged.
    pub spec: Result<ServerSpec>,
    /// Whether it is off now, by its spec or by a person's switch.
    pub is_off: bool,
    /// Whether `apply` put it there.
    pub is_applied: bool,
}

/// All of the agent's servers. It connects nothing.
pub async fn stored(agent: &Agent) -> Result<Vec<Stored>> {
    let mut servers = Vec::new();
    for status in agent.statuses().await? {
        servers.push(Stored {
            spec: agent.spec(status.name.as_str()).await,
            is_off: matches!(status.state, State::Disabled),
            is_applied: status.source == Source::Applied,
            name: status.name,
        });
    }
    Ok(servers)
}
