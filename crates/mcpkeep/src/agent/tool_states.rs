//! Every tool that a server lists, with whether it is offered and why not.

use mcpkeep_core::{Result, exposed_name};
use mcpkeep_wire::{Item, Json, ListKind};
use serde::Serialize;

use super::Agent;

/// Whether a tool is offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Availability {
    /// It is.
    Enabled,
    /// A person switched it off.
    SwitchedOff,
    /// The spec's tool policy keeps it out.
    Denied,
    /// It is new or changed, and the server's tools are pinned.
    AwaitingApproval,
}

/// One of a server's tools, offered or not.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ToolState {
    /// The server's own name for it.
    pub name: String,
    /// The name under which a model sees it.
    pub exposed_name: String,
    /// Whether it is offered.
    pub availability: Availability,
    /// As the server sent it.
    pub definition: Json,
}

impl Agent {
    /// All the tools that a server last listed, in the order of their names. It connects nothing.
    pub async fn tool_states(&self, name: &str) -> Result<Vec<ToolState>> {
        let supervisor = self.roster.get(name).await?;
        let (row, offer) = (supervisor.row()?, supervisor.offer());
        let state = |tool: &Item| ToolState {
            name: tool.key.clone(),
            exposed_name: exposed_name(
                &supervisor.name,
                &tool.key,
                self.roster.shared.settings.max_name_chars,
            ),
            availability: match offer.find(ListKind::Tools, &tool.key) {
                Some(_) => Availability::Enabled,
                None if !supervisor.policy(&row).spec_allows(&tool.key) => Availability::Denied,
                None if row.tools_off.contains(&tool.key) => Availability::SwitchedOff,
                None => Availability::AwaitingApproval,
            },
            definition: tool.definition.clone(),
        };
        Ok(offer
            .listed(ListKind::Tools)
            .iter()
            .flat_map(|shared| &shared.list.items)
            .map(state)
            .collect())
    }
}
