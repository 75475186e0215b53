//! One request to a server, from its policy check to its result.
//!
//! Every way to call a tool ends in a [`Relay`]. It has `policy` check the call, sends it at most
//! once, and yields what comes back. [`call_tool`] runs one to its [`ToolResult`].

pub(crate) mod policy;
mod progress;
mod read;
mod relay;
mod result;

use std::sync::{Arc, LazyLock};

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Capabilities, Json, Notification, Object, Step, meta};

pub use self::progress::Progress;
pub use self::read::{PromptResult, ResourceResult};
pub(crate) use self::read::{get_prompt, read_resource};
pub use self::relay::{Caller, Relay};
pub use self::result::ToolResult;
use crate::supervisor::{Supervisor, demand, hints};

const TOOLS_CALL: &str = "tools/call";

/// The embedding program. Servers' requests during its calls go to its elicitation handler.
static PROGRAM: LazyLock<Caller> = LazyLock::new(|| Caller::new(Capabilities::none()));

/// Calls the tool that the server names `tool`.
pub(crate) async fn call_tool(
    supervisor: Arc<Supervisor>,
    tool: &str,
    arguments: Json,
    meta: Option<Object>,
) -> Result<ToolResult> {
    run_tool(supervisor, tool, arguments, meta, drop).await
}

/// As [`call_tool`], and asks for progress.
pub(crate) async fn call_tool_with_progress(
    supervisor: Arc<Supervisor>,
    tool: &str,
    arguments: Json,
    on_progress: impl FnMut(Progress),
) -> Result<ToolResult> {
    let meta = Object::new().with(meta::PROGRESS_TOKEN, Json::of(&0));
    run_tool(supervisor, tool, arguments, Some(meta), on_progress).await
}

async fn run_tool(
    supervisor: Arc<Supervisor>,
    tool: &str,
    arguments: Json,
    meta: Option<Object>,
    mut on_progress: impl FnMut(Progress),
) -> Result<ToolResult> {
    if !arguments.is_object() {
        let message = "a tool's arguments must be a JSON object";
        return Err(Error::new(Code::InvalidArguments, message)
            .with_hint(r#"write them like {"name": "value"}"#));
    }
    let mut params = Object::new()
        .with("name", Json::of(tool))
        .with("arguments", arguments);
    if let Some(meta) = meta {
        params.set("_meta", meta.into());
    }
    let mut relay = Relay::new(supervisor.clone(), TOOLS_CALL, params, &PROGRAM);
    loop {
        match relay.next().await? {
            Step::Reply(reply) => {
                let refused = |error| {
                    hints::for_server(result::refusal(&supervisor.name, &error), &supervisor.key)
                };
                return reply.map(ToolResult::new).map_err(refused);
            }
            Step::Notification(notice) => {
                Progress::of(&notice).into_iter().for_each(&mut on_progress)
            }
            _ => {}
        }
    }
}

/// Sends a client's notification. Some servers run a request that has no id, so a call is refused.
pub(crate) async fn notify(
    supervisor: &Arc<Supervisor>,
    notification: Notification,
    client: Option<&Capabilities>,
) -> Result<()> {
    if notification.method == TOOLS_CALL {
        return Err(Error::new(Code::InvalidInput, "a call needs an id"));
    }
    policy::check_method(supervisor, &notification.method)?;
    let active = demand::connection_for_call(supervisor).await?;
    let client = client.map(|client| supervisor.agent.host.with_handler(client));
    Ok(active
        .connection
        .notify(notification, client.as_ref())
        .await?)
}
