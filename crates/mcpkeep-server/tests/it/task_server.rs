//! A server whose tool `job` runs only as a task, in either form.

use std::sync::Arc;

use mcpkeep_testkit::{Outcome, Request, ServerBuilder, TestServer, Tool};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::host::{Host, Way};
use crate::world::{World, command};

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const RELATED: &str = "io.modelcontextprotocol/related-task";
/// The server's own id for its task.
pub const OWN_ID: &str = "task-1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Revision 2025-11-25.
    Core,
    Extension,
}

impl Form {
    pub const BOTH: [Self; 2] = [Self::Core, Self::Extension];

    /// The form in which a host of this kind follows tasks.
    pub fn of(way: Way) -> Self {
        match way.is_stateless() {
            true => Self::Extension,
            false => Self::Core,
        }
    }

    pub fn capabilities(self) -> Value {
        match self {
            Self::Core => {
                json!({"tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}})
            }
            Self::Extension => json!({"extensions": {EXTENSION: {}}}),
        }
    }

    pub fn builder(self) -> ServerBuilder {
        let mut declared = self.capabilities();
        declared["tools"] = json!({});
        let job = Tool::named("job").with("execution", json!({"taskSupport": "required"}));
        let builder = TestServer::builder().capabilities(declared);
        match self {
            Self::Core => builder.tool(job.returns(Outcome::Json(json!({"task": working()})))),
            Self::Extension => {
                let created = merged(working(), &json!({"resultType": "task"}));
                builder
                    .stateless()
                    .tool(job.returns(Outcome::Json(created)))
            }
        }
    }
}

pub fn working() -> Value {
    json!({
        "taskId": OWN_ID, "status": "working", "statusMessage": "digging", "pollIntervalMs": 1,
        "pollInterval": 1, "createdAt": "2026-01-01T00:00:00Z",
    })
}

fn merged(mut object: Value, changes: &Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    object
}

pub fn done() -> Value {
    json!({"content": [{"type": "text", "text": "dug"}]})
}

#[derive(derive_more::Deref)]
pub struct TaskServer {
    #[deref]
    server: TestServer,
    status: Arc<Mutex<Value>>,
}

impl TaskServer {
    pub async fn start(world: &World, name: &str, form: Form) -> Self {
        Self::script(world.start(name, form.builder()).await, form)
    }

    /// As the local server `box`.
    pub async fn run(world: &World, form: Form) -> Self {
        let server = form.builder().build();
        world.spawner.install("box", &server);
        world.agent.add("box", command("box")).await.unwrap();
        Self::script(server, form)
    }

    fn script(server: TestServer, form: Form) -> Self {
        let takes_no_task = move |request: &Request| {
            let params = request.params();
            let declared = &params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
            let sign = match form {
                Form::Core => &params["task"],
                Form::Extension => &declared["extensions"][EXTENSION],
            };
            params["name"] == "job" && sign.is_null()
        };
        let required = json!({"requiredCapabilities": form.capabilities()});
        let code = if form == Form::Core { -32601 } else { -32021 };
        let refusing = server.intercept(takes_no_task);
        refusing.error_with(200, code, "only as a task", required);

        let status = Arc::new(Mutex::new(working()));
        let read = status.clone();
        let getting = server.intercept_rpc("tasks/get");
        getting.result_with(move |_| read.lock().clone());
        for method in ["tasks/cancel", "tasks/update"] {
            server.intercept_rpc(method).result(json!({}));
        }
        // It has no result until it is finished.
        let unfinished = status.clone();
        let is_early = move |request: &Request| {
            request.is_rpc("tasks/result") && unfinished.lock()["status"] != "completed"
        };
        server.intercept(is_early).hold();
        let result = merged(done(), &json!({"_meta": {RELATED: {"taskId": OWN_ID}}}));
        server.intercept_rpc("tasks/result").result(result);
        Self { server, status }
    }

    /// Changes these members of the task's status.
    pub fn set(&self, changes: Value) {
        *self.status.lock() = merged(working(), &changes);
    }

    pub fn finish(&self) {
        self.set(json!({"status": "completed", "result": done()}));
    }

    /// The id in each request with this method.
    pub fn ids(&self, method: &str) -> Vec<Value> {
        let requests = self.rpcs(method);
        let ids = requests.iter().map(|it| it.params()["taskId"].clone());
        ids.collect()
    }
}

impl Host {
    pub async fn with_tasks(world: &World, way: Way, only: Option<&'static str>) -> Self {
        Self::connect(world, way, only, Form::of(way).capabilities()).await
    }

    /// Starts a task, and gives the parameters that name it.
    pub async fn start_task(&mut self, tool: &str) -> Value {
        let params = json!({"name": tool, "task": {}});
        let created = self.result("tools/call", params).await;
        let task = created.get("task").unwrap_or(&created);
        assert!(task["taskId"].is_string(), "{created}");
        json!({"taskId": task["taskId"]})
    }
}
