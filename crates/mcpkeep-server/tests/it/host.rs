//! A host of either era on either transport. It shares no code with the endpoint.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep_testkit::{STATELESS, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio_util::task::AbortOnDropHandle;

use crate::raw_http::{Client, Response};
use crate::world::World;

pub const HANDSHAKE: &str = "2025-11-25";

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub revision: &'static str,
    pub is_http: bool,
}

impl Way {
    pub const STDIO: Self = Self {
        revision: HANDSHAKE,
        is_http: false,
    };
    pub const HTTP: Self = Self {
        revision: HANDSHAKE,
        is_http: true,
    };
    pub const STATELESS_STDIO: Self = Self::STDIO.speaking(STATELESS);
    pub const STATELESS_HTTP: Self = Self::HTTP.speaking(STATELESS);
    pub const ALL: [Self; 4] = [
        Self::STDIO,
        Self::HTTP,
        Self::STATELESS_STDIO,
        Self::STATELESS_HTTP,
    ];

    pub const fn speaking(self, revision: &'static str) -> Self {
        Self { revision, ..self }
    }

    pub fn is_stateless(self) -> bool {
        self.revision == STATELESS
    }
}

/// Every message so far, as it arrived and as parsed.
#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<(String, Value)>>>);

impl Heard {
    fn add(&self, text: String) {
        // A message with a number or a string that has no Rust form keeps only its id.
        let value = serde_json::from_str(&text).unwrap_or_else(|_| {
            let members: HashMap<&str, &serde_json::value::RawValue> =
                serde_json::from_str(&text).unwrap();
            json!({"id": members["id"]})
        });
        self.0.lock().push((text, value));
    }

    async fn read(self, mut response: Response) {
        while let Some(text) = response.next().await {
            self.add(text);
        }
    }
}

pub struct Host {
    pub way: Way,
    /// The result of `initialize` or `server/discover`.
    pub introduction: Value,
    /// With the headers that every request of this host has.
    pub client: Client,
    capabilities: Value,
    input: Option<DuplexStream>,
    heard: Heard,
    last_id: u64,
    posts: HashMap<u64, AbortOnDropHandle<()>>,
    serving: Option<AbortOnDropHandle<mcpkeep::Result<()>>>,
    readers: Vec<AbortOnDropHandle<()>>,
}

fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(task))
}

impl Host {
    pub async fn connect(
        world: &World,
        way: Way,
        only: Option<&'static str>,
        capabilities: Value,
    ) -> Self {
        println!("connecting {way:?}");
        let mut host = Self::silent(world, way, only, capabilities);
        host.introduction = if way.is_stateless() {
            host.result("server/discover", json!({})).await
        } else {
            let introduction = host.initialize().await;
            host.notify("notifications/initialized", json!({})).await;
            introduction
        };
        host
    }

    /// One that has sent nothing yet.
    pub fn silent(
        world: &World,
        way: Way,
        only: Option<&'static str>,
        capabilities: Value,
    ) -> Self {
        let path = only.map_or("/mcp".to_owned(), |server| format!("/mcp/default/{server}"));
        let mut host = Self {
            way,
            introduction: Value::Null,
            client: world
                .client
                .path(&path)
                .header("mcp-protocol-version", way.revision),
            capabilities,
            input: None,
            heard: Heard::default(),
            last_id: 0,
            posts: HashMap::new(),
            serving: None,
            readers: Vec::new(),
        };
        if !way.is_http {
            let ((ours, input), (output, theirs)) = (duplex(4096), duplex(4096));
            let (endpoint, agent, heard) = (
                world.endpoint.clone(),
                world.agent.clone(),
                host.heard.clone(),
            );
            host.input = Some(ours);
            host.serving = Some(spawn(async move {
                endpoint.serve_stream(agent, only, input, output).await
            }));
            host.readers.push(spawn(async move {
                let mut lines = BufReader::new(theirs).lines();
                while let Some(line) = lines.next_line().await.unwrap() {
                    heard.add(line);
                }
            }));
        }
        host
    }

    pub async fn initialize(&mut self) -> Value {
        let params = json!({
            "protocolVersion": self.way.revision,
            "capabilities": self.capabilities,
            "clientInfo": {"name": "host", "version": "1"},
        });
        if !self.way.is_http {
            return self.result("initialize", params).await;
        }
        let message = self.message("initialize", params);
        let response = self.client.post(message).await;
        let session = response.header("mcp-session-id").expect("an MCP session");
        self.client = self.client.header("mcp-session-id", session);
        response.json().await["result"].take()
    }

    /// Returns once this host would hear of list changes, and of updates to `uris`.
    pub async fn listen(&mut self, uris: &[&str]) {
        if self.way.is_stateless() {
            let wanted = json!({
                "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true,
                "resourceSubscriptions": uris,
            });
            self.begin("subscriptions/listen", json!({"notifications": wanted}))
                .await;
            let acknowledged = self
                .wait_for("notifications/subscriptions/acknowledged", 1)
                .await;
            return assert_eq!(acknowledged["params"]["notifications"], wanted);
        }
        if self.way.is_http {
            let stream = self.client.send("GET", String::new()).await;
            assert_eq!(stream.status, 200);
            self.readers.push(spawn(self.heard.clone().read(stream)));
        }
        for uri in uris {
            self.result("resources/subscribe", json!({"uri": uri}))
                .await;
        }
    }

    /// A request under a new id, with what this host's era adds.
    pub fn message(&mut self, method: &str, mut params: Value) -> Value {
        if self.way.is_stateless() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        self.last_id += 1;
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
    }

    /// With the headers that repeat parts of `message`.
    pub fn client_for(&self, message: &Value) -> Client {
        let client = self
            .client
            .header("mcp-method", message["method"].as_str().unwrap());
        let params = &message["params"];
        let name = ["name", "uri", "taskId"]
            .iter()
            .find_map(|member| params[member].as_str());
        name.map_or(client.clone(), |name| client.header("mcp-name", name))
    }

    pub async fn post(&mut self, method: &str, params: Value) -> Response {
        let message = self.message(method, params);
        self.client_for(&message).post(message).await
    }

    /// Sends `text`, which stands for `message`, and gives its id.
    pub async fn begin_as(&mut self, message: &Value, text: String) -> u64 {
        let id = message["id"].as_u64().unwrap();
        if self.way.is_http {
            let (client, heard) = (self.client_for(message), self.heard.clone());
            let posting = async move { heard.read(client.send("POST", text).await).await };
            self.posts.insert(id, spawn(posting));
        } else {
            self.send(text).await;
        }
        id
    }

    pub async fn begin(&mut self, method: &str, params: Value) -> u64 {
        let message = self.message(method, params);
        self.begin_as(&message, message.to_string()).await
    }

    pub async fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
            .await
    }

    /// Sends any text. Over HTTP it waits for the whole response.
    pub async fn send(&mut self, text: impl ToString) {
        let text = text.to_string();
        match &mut self.input {
            Some(input) => input.write_all((text + "\n").as_bytes()).await.unwrap(),
            None => self.heard.clone().read(self.client.post(text).await).await,
        }
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}))
            .await;
    }

    pub async fn answer(&mut self, question: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}))
            .await;
    }

    pub async fn cancel(&mut self, id: u64) {
        match self.way.is_http && self.way.is_stateless() {
            true => drop(self.posts.remove(&id)),
            false => {
                self.notify("notifications/cancelled", json!({"requestId": id}))
                    .await
            }
        }
    }

    /// Closes the input, and waits for the endpoint to return and for its last words.
    pub async fn hang_up(&mut self) -> mcpkeep::Result<()> {
        self.input = None;
        let served = self.serving.take().unwrap().await.unwrap();
        self.readers.pop().unwrap().await.unwrap();
        served
    }

    /// The messages so far that `matches` picks.
    pub fn heard(&self, matches: impl Fn(&Value) -> bool) -> Vec<Value> {
        let heard = self.heard.0.lock();
        let messages = heard.iter().map(|(_, message)| message);
        messages
            .filter(|message| matches(message))
            .cloned()
            .collect()
    }

    pub fn all(&self, method: &str) -> Vec<Value> {
        self.heard(|message| message["method"] == method)
    }

    /// The `nth` message that `matches` picks, counting from 1.
    pub async fn wait_until(&self, nth: usize, matches: impl Fn(&Value) -> bool) -> Value {
        let found = || std::future::ready(self.heard(&matches).into_iter().nth(nth - 1));
        eventually("a message from the endpoint", found).await
    }

    pub async fn wait_for(&self, method: &str, nth: usize) -> Value {
        self.wait_until(nth, |message| message["method"] == method)
            .await
    }

    pub async fn response(&self, id: u64) -> Value {
        self.wait_until(1, |message| message["id"] == id).await
    }

    pub async fn response_text(&self, id: u64) -> String {
        self.response(id).await;
        let heard = self.heard.0.lock();
        heard
            .iter()
            .find(|(_, message)| message["id"] == id)
            .unwrap()
            .0
            .clone()
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        self.response(id).await
    }

    pub async fn result(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params).await;
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }

    pub async fn error(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params).await;
        assert!(response["error"].is_object(), "{response}");
        response["error"].take()
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": tool, "arguments": arguments}))
            .await
    }

    /// The `member` of each item in a list.
    pub async fn listed(&mut self, method: &str, member: &str) -> Vec<String> {
        let result = self.result(method, json!({})).await;
        let items = result
            .as_object()
            .unwrap()
            .values()
            .find_map(Value::as_array)
            .unwrap();
        items
            .iter()
            .map(|item| item[member].as_str().unwrap().to_owned())
            .collect()
    }

    pub async fn tools(&mut self) -> Vec<String> {
        self.listed("tools/list", "name").await
    }

    /// Calls a tool, up to its first question.
    pub async fn call_until_asked(&mut self, tool: &str, arguments: Value) -> Asked {
        let is_question = |message: &Value| message["id"].is_string();
        let earlier = self.heard(is_question).len();
        let mut retry = json!({"name": tool, "arguments": arguments});
        let id = self.begin("tools/call", retry.clone()).await;
        if !self.way.is_stateless() {
            let question = self.wait_until(earlier + 1, is_question).await;
            return Asked {
                id,
                question,
                key: String::new(),
                retry,
            };
        }
        let result = self.response(id).await["result"].take();
        assert_eq!(result["resultType"], "input_required", "{result}");
        let (key, question) = result["inputRequests"]
            .as_object()
            .unwrap()
            .iter()
            .next()
            .unwrap();
        retry["requestState"] = result["requestState"].clone();
        Asked {
            id,
            question: question.clone(),
            key: key.clone(),
            retry,
        }
    }

    /// Answers in the way of this host's era, and gives the call's result.
    pub async fn conclude(&mut self, asked: &Asked, answer: Value) -> Value {
        if self.way.is_stateless() {
            return self.result("tools/call", asked.retry_with(answer)).await;
        }
        self.answer(&asked.question, answer).await;
        self.response(asked.id).await["result"].take()
    }
}

/// A call that has put a question to the host.
pub struct Asked {
    pub id: u64,
    /// With `method` and `params`.
    pub question: Value,
    /// A stateless host's next parameters, with no answer in them.
    pub retry: Value,
    key: String,
}

impl Asked {
    pub fn retry_with(&self, answer: Value) -> Value {
        let mut retry = self.retry.clone();
        retry["inputResponses"] = json!({&self.key: answer});
        retry
    }
}

/// The text of a result that must be a success.
pub fn text(result: &Value) -> &str {
    assert_ne!(result["isError"], true, "{result}");
    result["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {result}"))
}

/// The text of a result that must be a failure.
pub fn failure(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap()
}
