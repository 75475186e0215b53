//! One request to a server, from its policy check to its result.
//!
//! Every way to call a tool ends in a [`Relay`]. It has `policy` check the call, sends it at most
//! once, and yields what comes back. [`call_tool`] runs one to its [`ToolResult`]. A
//! [`CallRecorder`] logs it, and is started earlier, since a call can fail before it has a server.

pub(crate) mod approvals;
pub(crate) mod policy;
mod progress;
mod read;
mod recorder;
mod relay;
mod result;

use std::sync::{Arc, LazyLock};

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Capabilities, Json, Notification, Object, Step};

pub use self::progress::Progress;
pub use self::read::{PromptResult, ResourceResult};
pub(crate) use self::read::{get_prompt, read_resource};
pub use self::recorder::{CallRecorder, CallTarget, Ending};
pub use self::relay::{Caller, Relay};
pub use self::result::ToolResult;
use crate::supervisor::{Supervisor, demand, hints};

pub(crate) const TOOLS_CALL: &str = "tools/call";

/// The embedding program. Servers' requests during its calls go to its elicitation handler.
static PROGRAM: LazyLock<Caller> = LazyLock::new(|| Caller::new(Capabilities::none()));

/// The parameters of `tools/call`.
pub(crate) fn params(tool: &str, arguments: &Json, meta: Option<&Object>) -> Object {
    let params = (Object::new().with("name", Json::of(tool))).with("arguments", arguments.clone());
    meta.into_iter()
        .fold(params, |params, meta| params.with("_meta", meta.to_json()))
}

/// Calls the tool that the server names `tool`. The caller ends the `recorder`.
pub(crate) async fn call_tool(
    supervisor: Arc<Supervisor>,
    (tool, arguments, meta): (&str, &Json, Option<&Object>),
    recorder: &CallRecorder,
    mut on_progress: impl FnMut(Progress),
) -> Result<ToolResult> {
    if !arguments.is_object() {
        let message = "a tool's arguments must be a JSON object";
        return Err(Error::new(Code::InvalidArguments, message)
            .with_hint(r#"write them like {"name": "value"}"#));
    }
    let params = params(tool, arguments, meta);
    let mut relay = Relay::new(supervisor.clone(), TOOLS_CALL, params, &PROGRAM);
    if let Some(target) = relay.target() {
        recorder.set_target(target.clone());
    }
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
