//! Rules for writes, approvals and the call log.

mod approvals;
mod log;

use mcpkeep::{Code, Error, ServerSpec, Writes};
use mcpkeep_testkit::{TestServer, Tool};
use serde_json::{Value, json};

use crate::world::{Process, World, spec};

/// A server `box` with the reading tool `look`, and `echo` and `fail`, which do not say.
async fn with_box(world: &World, process: &Process, writes: Writes) -> (TestServer, ServerSpec) {
    let look = Tool::named("look").with("annotations", json!({"readOnlyHint": true}));
    let tools = [look, Tool::echo(), Tool::fail()];
    let server = world
        .server("box", TestServer::builder().tools(tools))
        .await;
    let mut spec = spec(&server);
    spec.writes = writes;
    process.add("box", spec.clone()).await.unwrap();
    (server, spec)
}

fn saying(text: &str) -> Value {
    json!({"text": text})
}

async fn echo(process: &Process, text: &str) -> Result<String, Error> {
    Ok(process.call("box_echo", saying(text)).await?.text())
}

/// Makes a call that must be held, and gives the id of its request.
async fn held(process: &Process, text: &str) -> String {
    let error = echo(process, text).await.unwrap_err();
    assert_eq!(error.code(), Code::ApprovalNeeded, "{error}");
    error.approval_id().unwrap().to_owned()
}
