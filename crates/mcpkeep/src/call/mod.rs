//! One request to a server, from its policy check to its result.
//!
//! Every way to call a tool ends in a [`Relay`]. It has `policy` check the call, sends it at most
//! once, and yields what comes back. [`call_tool`] runs one to its [`ToolResult`].

pub(crate) mod policy;
mod relay;
mod result;

use std::sync::{Arc, LazyLock};

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Capabilities, Json, Object, Step};

pub use self::relay::{Caller, Relay};
pub use self::result::ToolResult;
use crate::supervisor::{Supervisor, hints};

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
        if let Step::Reply(reply) = relay.next().await? {
            let refused = |error| {
                hints::for_server(result::refusal(&supervisor.name, &error), &supervisor.key)
            };
            return reply.map(ToolResult::new).map_err(refused);
        }
    }
}
