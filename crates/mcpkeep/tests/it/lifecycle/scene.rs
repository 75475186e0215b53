//! One open server of any shape, with the steps that most tests take.

use std::fmt::Debug;
use std::time::Duration;

pub use futures_util::StreamExt;
use mcpkeep::{Agent, Code, Error, ListKind, Result, ServerSpec, State, Status, ToolResult};
use mcpkeep_testkit::{ServerBuilder, TestServer, Tool};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::world::{Process, World, spec};

/// The server's name, and its command when it is a child.
pub const NAME: &str = "docs";
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

/// A transport in an era.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Http,
    StatelessHttp,
    Sse,
    Child,
    StatelessChild,
}

impl Shape {
    pub const REMOTE: [Self; 3] = [Self::Http, Self::StatelessHttp, Self::Sse];
    pub const ALL: [Self; 5] = [
        Self::Http,
        Self::StatelessHttp,
        Self::Sse,
        Self::Child,
        Self::StatelessChild,
    ];
}

pub struct Scene {
    pub world: World,
    pub server: TestServer,
    pub spec: ServerSpec,
}

impl Scene {
    /// A server with all of the testkit's ready-made tools.
    pub async fn new(shape: Shape) -> Self {
        Self::with(shape, |server| server.tools(Tool::builtins())).await
    }

    pub async fn with(shape: Shape, adjust: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        // A failure's output then says which turn of a loop it was.
        println!("{shape:?}");
        let builder = adjust(match shape {
            Shape::Http | Shape::Child => TestServer::builder(),
            Shape::StatelessHttp | Shape::StatelessChild => TestServer::builder().stateless(),
            Shape::Sse => TestServer::builder().http_sse(),
        });
        let world = World::in_memory();
        let server = world.server(NAME, builder).await;
        let spec = match Shape::REMOTE.contains(&shape) {
            true => spec(&server),
            false => install(&world, NAME, &server),
        };
        Self {
            world,
            server,
            spec,
        }
    }

    pub async fn add(&self, agent: &Agent) -> Status {
        agent.add(NAME, self.spec.clone()).await.unwrap()
    }

    /// A new process that has added the server, which is ready.
    pub async fn ready(&self) -> Process {
        let process = self.world.open().await;
        assert_ready(&self.add(&process).await);
        process
    }

    /// A new process that keeps all of the agent's servers connected.
    pub async fn watcher(&self) -> Process {
        let process = self.world.open().await;
        assert!(process.wait_settled(MINUTE).await.unwrap());
        process
    }

    /// Adds another remote server, which has only `echo`.
    pub async fn add_other(&self, agent: &Agent, name: &str) -> TestServer {
        let server = self.world.server(name, TestServer::builder()).await;
        assert_ready(&agent.add(name, spec(&server)).await.unwrap());
        server
    }

    /// Starts a call that ends when the server's gate opens.
    pub async fn gated_call(&self, agent: &Agent) -> JoinHandle<Result<ToolResult>> {
        let (agent, earlier) = (agent.clone(), self.server.run_count("gate"));
        let call = tokio::spawn(async move { call(&agent, "gate").await });
        within(MINUTE, self.server.wait_for_runs("gate", earlier + 1)).await;
        call
    }

    /// Leaves out the request that only finds out that a server speaks HTTP+SSE.
    pub fn handshakes(&self) -> usize {
        let requests = self.server.rpcs("initialize");
        requests.iter().filter(|it| it.path != "/sse").count()
    }

    /// Children, and MCP sessions that were never ended. An HTTP+SSE session is its stream.
    pub fn left_open(&self) -> usize {
        let is_sse = self.server.url().ends_with("/sse");
        self.world.spawner.running() + if is_sse { 0 } else { self.server.sessions() }
    }
}

/// Makes `server` a command, and gives its spec.
pub fn install(world: &World, command: &str, server: &TestServer) -> ServerSpec {
    world.spawner.install(command, server);
    ServerSpec::local(command, ["--serve"]).trusted()
}

pub async fn call(agent: &Agent, tool: &str) -> Result<ToolResult> {
    agent.call_tool(NAME, tool, json!({})).await
}

pub async fn assert_echoes(agent: &Agent) {
    let said = agent.call("docs_echo", json!({"text": "hello"})).await;
    assert_eq!(said.unwrap().text(), "hello");
}

/// The exposed names in one list of the whole agent.
pub async fn names(agent: &Agent, kind: ListKind) -> Vec<String> {
    let offers = agent.gateway().listings().await.unwrap();
    let entries = offers.iter().flat_map(|offer| offer.entries(kind));
    entries.map(|entry| entry.name().to_owned()).collect()
}

pub async fn tool_names(agent: &Agent) -> Vec<String> {
    names(agent, ListKind::Tools).await
}

/// Waits for a list, woken only by the agent's own signal.
pub async fn list_becomes(agent: &Agent, kind: ListKind, wanted: &[&str]) {
    let mut changes = agent.gateway().changes();
    while names(agent, kind).await != wanted {
        changes.next().await;
    }
}

/// Fails unless the work ends within this much virtual time.
#[track_caller]
pub fn within<T>(limit: Duration, work: impl Future<Output = T>) -> impl Future<Output = T> {
    let place = std::panic::Location::caller();
    async move {
        let outcome = tokio::time::timeout(limit, work).await;
        outcome.unwrap_or_else(|_| panic!("the wait at {place} outlasted {limit:?}"))
    }
}

/// Lets virtual time pass, so that whatever was going to happen has.
pub async fn pass(time: Duration) {
    tokio::time::sleep(time).await;
}

#[track_caller]
pub fn assert_ready(status: &Status) {
    assert!(status.state.is_ready(), "{status:?}");
}

/// The state's name and the code of its error.
pub fn standing(status: &Status) -> (&'static str, Option<Code>) {
    (status.state.as_str(), status.state.error().map(Error::code))
}

/// How long a retrying server waits in all.
#[track_caller]
pub fn backoff(status: &Status) -> Duration {
    let State::Retrying { at, .. } = status.state else {
        panic!("not retrying: {status:?}");
    };
    at.duration_since(status.since).unsigned_abs()
}

#[track_caller]
pub fn fails_with<T: Debug>(code: Code, result: Result<T>) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    error
}
