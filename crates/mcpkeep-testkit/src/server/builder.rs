//! What a server is like, and how it is started.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::protection::Protection;
use super::{TestServer, Tool};
use crate::site::Place;

/// The revisions that begin with `initialize`, oldest first.
pub const HANDSHAKE_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// The revision that has no handshake.
pub const STATELESS: &str = "2026-07-28";

#[derive(Clone)]
pub(super) struct Config {
    pub name: String,
    pub instructions: Option<String>,
    pub capabilities: Value,
    /// The newest handshake revision spoken, if any is.
    pub handshake: Option<String>,
    pub stateless: bool,
    pub http_sse: bool,
    pub path: String,
    pub session_ids: bool,
    pub unknown_session_status: u16,
    pub sse_replies: bool,
    pub get_stream: bool,
    pub resume_after: Option<Duration>,
    pub protection: Protection,
    pub page_size: usize,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Value>,
    pub resources: Vec<Value>,
    pub templates: Vec<Value>,
    prompt_texts: HashMap<String, String>,
    resource_texts: HashMap<String, String>,
}

impl Config {
    pub fn speak(&mut self, revision: &str) {
        self.stateless = revision == STATELESS;
        self.handshake = (!self.stateless).then(|| revision.to_owned());
    }

    pub fn tool(&self, name: &Value) -> Option<&Tool> {
        self.tools.iter().find(|tool| *name == tool.name)
    }

    pub fn put_tool(&mut self, tool: Tool) {
        let same = |old: &&mut Tool| old.name == tool.name;
        match self.tools.iter_mut().find(same) {
            Some(old) => *old = tool,
            None => self.tools.push(tool),
        }
    }

    pub fn put_prompt(&mut self, name: &str, text: &str) {
        if (self.prompt_texts.insert(name.into(), text.into())).is_none() {
            self.prompts.push(json!({"name": name}));
        }
    }

    pub fn remove_prompt(&mut self, name: &str) {
        self.prompt_texts.remove(name);
        self.prompts.retain(|prompt| prompt["name"] != name);
    }

    /// Says whether the resource is new.
    pub fn put_resource(&mut self, uri: &str, text: &str) -> bool {
        let new = self
            .resource_texts
            .insert(uri.into(), text.into())
            .is_none();
        if new {
            self.resources.push(json!({"uri": uri, "name": uri}));
        }
        new
    }

    pub fn remove_resource(&mut self, uri: &str) {
        self.resource_texts.remove(uri);
        self.resources.retain(|resource| resource["uri"] != uri);
    }

    pub fn put_template(&mut self, template: &str) {
        let template = json!({"uriTemplate": template, "name": template});
        self.templates.push(template);
    }

    pub fn prompt_text(&self, params: &Value) -> Option<String> {
        let text = self.prompt_texts.get(params["name"].as_str()?)?.clone();
        let arguments = params["arguments"].as_object().into_iter().flatten();
        Some(arguments.fold(text, |text, (name, value)| {
            text.replace(&format!("{{{name}}}"), value.as_str().unwrap_or_default())
        }))
    }

    pub fn resource_text(&self, uri: &str) -> Option<String> {
        self.resource_texts.get(uri).cloned().or_else(|| {
            self.templates.iter().find_map(|template| {
                let (fixed, _) = template["uriTemplate"].as_str()?.split_once('{')?;
                uri.strip_prefix(fixed).map(str::to_owned)
            })
        })
    }
}

/// Describes a [`TestServer`].
///
/// By default it speaks Streamable HTTP 2025-11-25 at `/mcp`, issues session ids, offers a GET
/// stream, replies in JSON unless a tool has something to say first, and has one tool, `echo`.
#[derive(Clone)]
#[must_use]
pub struct ServerBuilder {
    pub(super) config: Config,
}

impl Default for ServerBuilder {
    fn default() -> Self {
        let config = Config {
            name: "testkit".to_owned(),
            instructions: None,
            capabilities: json!({
                "tools": {"listChanged": true},
                "prompts": {"listChanged": true},
                "resources": {"listChanged": true, "subscribe": true},
                "completions": {},
                "logging": {},
            }),
            handshake: Some("2025-11-25".to_owned()),
            stateless: false,
            http_sse: false,
            path: "/mcp".to_owned(),
            session_ids: true,
            unknown_session_status: 404,
            sse_replies: false,
            get_stream: true,
            resume_after: None,
            protection: Protection::default(),
            page_size: usize::MAX,
            tools: vec![Tool::echo()],
            prompts: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            prompt_texts: HashMap::new(),
            resource_texts: HashMap::new(),
        };
        Self { config }
    }
}

impl ServerBuilder {
    pub(super) fn set(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }

    /// Speaks [`STATELESS`] alone, or handshake revisions up to this one.
    pub fn revision(self, revision: &str) -> Self {
        self.set(|config| config.speak(revision))
    }

    /// Speaks 2026-07-28 alone.
    pub fn stateless(self) -> Self {
        self.revision(STATELESS)
    }

    /// Speaks 2026-07-28 as well as its handshake revision.
    pub fn both_eras(self) -> Self {
        self.set(|config| config.stateless = true)
    }

    /// Speaks HTTP+SSE at `/sse` in revision 2024-11-05; a later call may change either.
    pub fn http_sse(self) -> Self {
        let builder = self.revision("2024-11-05").path("/sse");
        builder.set(|config| config.http_sse = true)
    }

    /// Moves the MCP endpoint.
    pub fn path(self, path: &str) -> Self {
        self.set(|config| config.path = path.to_owned())
    }

    /// Issues no `Mcp-Session-Id`.
    pub fn without_session_ids(self) -> Self {
        self.set(|config| config.session_ids = false)
    }

    /// Answers `GET` with 405.
    pub fn without_get_stream(self) -> Self {
        self.set(|config| config.get_stream = false)
    }

    /// Answers every request with an event stream.
    pub fn sse_replies(self) -> Self {
        self.set(|config| config.sse_replies = true)
    }

    /// Answers with event streams that open with an empty event naming `retry`, number their
    /// events, and can be resumed by `Last-Event-ID`.
    pub fn resumable(self, retry: Duration) -> Self {
        let builder = self.sse_replies();
        builder.set(|config| config.resume_after = Some(retry))
    }

    /// The name that it gives for itself.
    pub fn name(self, name: &str) -> Self {
        self.set(|config| config.name = name.to_owned())
    }

    /// Its instructions for the model.
    pub fn instructions(self, instructions: &str) -> Self {
        self.set(|config| config.instructions = Some(instructions.to_owned()))
    }

    /// Declares these capabilities in place of all of them. It still answers every method.
    pub fn capabilities(self, capabilities: Value) -> Self {
        self.set(|config| config.capabilities = capabilities)
    }

    /// Splits every list into pages of this size.
    pub fn page_size(self, size: usize) -> Self {
        self.set(|config| config.page_size = size)
    }

    /// Adds a tool, or replaces the one of that name.
    pub fn tool(self, tool: Tool) -> Self {
        self.set(|config| config.put_tool(tool))
    }

    /// Has exactly these tools, duplicates included.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.set(|config| config.tools = tools.into_iter().collect())
    }

    /// Adds a prompt. Each `{argument}` in its text is filled in.
    pub fn prompt(self, name: &str, text: &str) -> Self {
        self.set(|config| config.put_prompt(name, text))
    }

    /// Adds a text resource.
    pub fn resource(self, uri: &str, text: &str) -> Self {
        self.set(|config| _ = config.put_resource(uri, text))
    }

    /// Adds a template such as `note://{id}`. Reading `note://7` then gives `7`.
    pub fn template(self, template: &str) -> Self {
        self.set(|config| config.put_template(template))
    }

    /// Listens on a free loopback port.
    pub async fn start(self) -> TestServer {
        let server = self.stopped();
        server.start().await;
        server
    }

    /// [`start`](Self::start) with TLS, under [`root_certificate_pem`](crate::root_certificate_pem).
    pub async fn start_https(self) -> TestServer {
        let server = TestServer::new(Place::loopback("https"), self.config);
        server.start().await;
        server
    }

    /// Has a loopback URL, and refuses connections until it is started.
    pub fn stopped(self) -> TestServer {
        TestServer::new(Place::loopback("http"), self.config)
    }

    /// Has no socket: it serves byte streams, and any in-memory network that it is mounted in,
    /// where it calls itself `origin`.
    pub fn in_memory(self, origin: &str) -> TestServer {
        TestServer::new(Place::memory(origin), self.config)
    }

    /// Has no socket, and is only for [`serve_stream`](TestServer::serve_stream).
    pub fn build(self) -> TestServer {
        self.in_memory("http://stream.invalid")
    }
}
