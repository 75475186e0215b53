//! A task's id as a host sees it.
//!
//! It is encrypted, and valid only for the same tenant, agent and route. It holds all that is needed
//! to find the task, so any replica can use it, also after a restart.

use mcpkeep::Json;
use mcpkeep::protocol::{RpcError, tasks};
use serde::{Deserialize, Serialize};

use crate::access::sealed;
use crate::compat::{EditableResult, errors};
use crate::digest::digest;
use crate::mcp::route::Route;
use crate::mcp::{questions, resources};

#[derive(Serialize, Deserialize)]
pub(crate) struct Sealed {
    pub server: String,
    /// The tool that the task runs, by the server's name for it.
    pub tool: Option<String>,
    /// The server's own id.
    pub id: Json,
    /// Tells the task from one with the same id in another MCP session.
    pub created_at: Option<Json>,
    /// The replica whose MCP session or child process has the task, and the topic that it answers.
    pub holder: Option<(String, String)>,
}

#[derive(derive_more::Deref)]
pub(crate) struct Task {
    #[deref]
    sealed: Sealed,
    pub exposed: String,
}

fn purpose(route: &Route) -> String {
    format!("task {:032x}", digest(route.names()))
}

impl Task {
    pub fn seal(route: &Route, sealed: Sealed) -> Self {
        let plain = Json::of(&sealed).into_bytes();
        let exposed = sealed::seal(route.manager(), &purpose(route), &plain);
        Self { sealed, exposed }
    }

    pub fn open(route: &Route, exposed: &str) -> Result<Self, RpcError> {
        // An id grants nothing without an API key, so it may outlive a rekey.
        let plain = sealed::unseal_with_any_key(route.manager(), &purpose(route), exposed);
        let sealed = plain.and_then(|plain| serde_json::from_slice(&plain).ok());
        let sealed =
            sealed.ok_or_else(|| errors::invalid_params("there is no task with this id"))?;
        let exposed = exposed.to_owned();
        Ok(Self { sealed, exposed })
    }

    /// Fails if tool policy no longer allows the task's tool.
    pub async fn check_allowed(&self, route: &Route) -> mcpkeep::Result<()> {
        match &self.tool {
            Some(tool) => {
                route
                    .agent
                    .gateway()
                    .check_allowed(&self.server, tool)
                    .await
            }
            None => Ok(()),
        }
    }

    /// The topic of the replica that holds the task, unless that is this one.
    pub fn held_elsewhere(&self, route: &Route) -> Option<&str> {
        let (replica, topic) = self.holder.as_ref()?;
        (*replica != route.service.suspended.owner).then_some(topic)
    }

    /// Rewrites what the server said about this task.
    pub async fn expose(&self, route: &Route, said: &mut EditableResult) {
        if said.get(tasks::ID) == Some(&self.id) {
            said.set(tasks::ID, Json::of(&self.exposed));
        }
        if tasks::related(said).is_some() {
            tasks::relate(said.members_mut(), Some(Json::of(&self.exposed)));
        }
        questions::name_asker_in_result(route, &self.server, said);
        if let Some(Ok(mut result)) = said.get("result").cloned().map(EditableResult::open) {
            resources::expose_links(route, &self.server, &mut result).await;
            said.set("result", result.finish());
        }
    }
}
