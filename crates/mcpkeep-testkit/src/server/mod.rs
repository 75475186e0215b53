//! A scriptable MCP server. A [`ServerBuilder`] starts a [`TestServer`], which runs [`Tool`]s.

mod builder;
mod builtin;
mod call;
mod events;
mod http_sse;
mod lines;
mod methods;
mod protection;
mod state;
mod stateless;
mod streamable;
mod streams;
mod tool;

use std::ops::Deref;
use std::sync::Arc;

use axum::response::Response;
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

use builder::Config;
pub use builder::{HANDSHAKE_REVISIONS, STATELESS, ServerBuilder};
pub use call::{Call, Run, RunState};
use state::State;
pub use tool::{Outcome, Tool};

use crate::site::{Answer, Place, Reply, Request, Service, Site};
use crate::{eventually, wait_until};

/// An MCP server that a test scripts and observes. Clones are handles to the same server.
///
/// Recording, intercepts, `stop` and `start` come from [`Site`].
#[derive(Clone)]
pub struct TestServer {
    site: Site,
    state: Arc<State>,
}

impl Deref for TestServer {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl TestServer {
    /// Begins with the defaults that [`ServerBuilder`] lists.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    fn new(place: Place, mut config: Config) -> Self {
        config.protection.settle_at(&place.origin);
        let state = Arc::new(State::new(place.origin.clone(), config));
        let site = Site::new(place, state.clone());
        Self { site, state }
    }

    /// The MCP endpoint.
    pub fn url(&self) -> String {
        self.state.url()
    }

    /// Serves one client, a message a line, until either side ends or the server stops.
    pub fn serve_stream<R: AsyncRead, W: AsyncWrite>(
        &self,
        reader: R,
        writer: W,
    ) -> impl Future<Output = ()> + use<R, W> {
        lines::serve(self.site.core.clone(), self.state.clone(), reader, writer)
    }

    /// The client's end of a new byte stream to this server.
    pub fn connect_stream(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(64 * 1024);
        let (reader, writer) = tokio::io::split(server);
        tokio::spawn(self.serve_stream(reader, writer));
        client
    }

    /// Every run of a tool, oldest first. A call that was refused is not among them.
    pub fn runs(&self) -> Vec<Run> {
        self.state.runs.lock().clone()
    }

    /// How many times this tool has been run.
    pub fn run_count(&self, tool: &str) -> usize {
        let runs = self.state.runs.lock();
        runs.iter().filter(|run| run.tool == tool).count()
    }

    /// Waits until this tool has been started at least `count` times.
    pub async fn wait_for_runs(&self, tool: &str, count: usize) {
        let what = format!("{count} run(s) of {tool}");
        wait_until(&what, || self.run_count(tool) >= count).await;
    }

    /// The first run that `matches`, such as one that was cancelled.
    pub async fn wait_for_run(&self, matches: impl Fn(&Run) -> bool) -> Run {
        eventually("a matching run of a tool", || {
            future::ready(self.runs().into_iter().find(&matches))
        })
        .await
    }

    /// Lets through the calls that wait at the gate, and later ones.
    pub fn open_gate(&self) {
        self.state.gate.send_replace(true);
    }

    /// Adds or replaces a tool, and announces it.
    pub fn add_tool(&self, tool: Tool) {
        self.change("tools", |config| config.put_tool(tool));
    }

    /// Replaces every tool, and announces it.
    pub fn set_tools(&self, tools: impl IntoIterator<Item = Tool>) {
        self.set_tools_silently(tools);
        self.change("tools", |_| {});
    }

    /// Replaces every tool, and tells nobody.
    pub fn set_tools_silently(&self, tools: impl IntoIterator<Item = Tool>) {
        self.state.config.lock().tools = tools.into_iter().collect();
    }

    /// Adds or replaces a prompt, and announces it.
    pub fn add_prompt(&self, name: &str, text: &str) {
        self.change("prompts", |config| config.put_prompt(name, text));
    }

    /// Removes a prompt, and announces it.
    pub fn remove_prompt(&self, name: &str) {
        self.change("prompts", |config| config.remove_prompt(name));
    }

    /// Adds a resource and announces the new list, or changes one and tells its subscribers.
    pub fn set_resource(&self, uri: &str, text: &str) {
        if self.state.config.lock().put_resource(uri, text) {
            self.change("resources", |_| {});
        } else {
            self.notify("notifications/resources/updated", json!({"uri": uri}));
        }
    }

    /// Removes a resource, and announces it.
    pub fn remove_resource(&self, uri: &str) {
        self.change("resources", |config| config.remove_resource(uri));
    }

    /// Adds a resource template, and announces it.
    pub fn add_template(&self, template: &str) {
        self.change("resources", |config| config.put_template(template));
    }

    fn change(&self, list: &str, change: impl FnOnce(&mut Config)) {
        change(&mut self.state.config.lock());
        self.notify(&format!("notifications/{list}/list_changed"), json!({}));
    }

    /// Sends a notification to those who are listening for it now; see
    /// [`wait_for_listeners`](Self::wait_for_listeners).
    pub fn notify(&self, method: &str, params: Value) {
        self.state.streams.notify(method, &params);
    }

    /// Sends a request that belongs to no call, once a handshake-era client is listening, and
    /// gives its result or its JSON-RPC error.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, Value> {
        let (server_request, answer) = self.state.server_request(method, params);
        wait_until("a client to ask", || {
            self.state.streams.ask(server_request.clone())
        })
        .await;
        wait_until("the client's answer", || !answer.is_empty()).await;
        call::await_answer(answer).await
    }

    /// How many GET streams, HTTP+SSE streams and subscriptions are open.
    pub fn listeners(&self) -> usize {
        self.state.streams.listening()
    }

    /// Waits for exactly `count` [`listeners`](Self::listeners).
    pub async fn wait_for_listeners(&self, count: usize) {
        let what = format!("{count} notification stream(s)");
        wait_until(&what, || self.listeners() == count).await;
    }

    /// Cleanly ends every event stream and byte stream. Calls under way keep running.
    pub fn close_streams(&self) {
        self.state.streams.end_all(true);
    }

    /// Breaks the connection under every event stream and byte stream.
    pub fn drop_streams(&self) {
        self.state.streams.end_all(false);
    }

    /// Ends every `subscriptions/listen` gracefully, with its result.
    pub fn end_subscriptions(&self) {
        self.state.streams.end_subscriptions();
    }

    /// How many MCP sessions it knows.
    pub fn sessions(&self) -> usize {
        let sessions = self.state.sessions.lock();
        sessions.values().filter(|session| session.has_id).count()
    }

    /// Forgets every MCP session, and from now on answers an unknown one with `status`: 404 or 400
    /// with a JSON-RPC error, any other bare. Open streams stay open, so that a client finds out
    /// on its next request.
    pub fn forget_sessions(&self, status: u16) {
        self.state.config.lock().unknown_session_status = status;
        let mut sessions = self.state.sessions.lock();
        sessions.retain(|_, session| !session.has_id);
    }

    /// Stops, forgets every MCP session, and starts again.
    pub async fn restart(&self) {
        self.stop().await;
        self.forget_sessions(404);
        self.start().await;
    }

    /// Changes any of the builder's settings from now on, and tells nobody.
    pub fn reconfigure(&self, change: impl FnOnce(ServerBuilder) -> ServerBuilder) {
        let config = self.state.config.lock().clone();
        let mut config = change(ServerBuilder { config }).config;
        config.protection.settle_at(self.origin());
        *self.state.config.lock() = config;
    }

    /// Speaks another revision from now on, as after an upgrade or a rollback.
    pub fn set_revision(&self, revision: &str) {
        self.state.config.lock().speak(revision);
    }
}

impl State {
    fn url(&self) -> String {
        format!("{}{}", self.origin, self.config.lock().path)
    }

    fn route(self: &Arc<Self>, request: &Request) -> Result<Answer, Reply> {
        let (http_sse, at_endpoint) = {
            let config = self.config.lock();
            (config.http_sse, request.path == config.path)
        };
        if !(at_endpoint || http_sse && request.path == http_sse::MESSAGES_PATH) {
            return Err(self.beside_endpoint(request));
        }
        self.admit(request)?;
        if http_sse {
            self.http_sse(request)
        } else {
            self.streamable(request)
        }
    }
}

impl Service for State {
    fn answer(self: Arc<Self>, request: &Request) -> Answer {
        self.route(request).unwrap_or_else(Answer::from)
    }

    fn frame(
        self: Arc<Self>,
        request: Request,
        answer: Answer,
    ) -> BoxFuture<'static, Option<Response>> {
        if self.config.lock().http_sse {
            return future::ready(self.frame_http_sse(&request, answer)).boxed();
        }
        async move { self.frame_streamable(&request, answer).await }.boxed()
    }
}
