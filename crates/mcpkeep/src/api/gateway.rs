//! What an MCP endpoint needs of an agent, beyond [`Agent::relay`](super::Agent::relay).

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::{BoxStream, poll_fn, unfold};
use mcpkeep_core::{Result, ServerName};
use mcpkeep_wire::{
    Capabilities, Json, ListKind, Notification, Object, RpcError, ServerInfo, ServerRequest,
};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::agents::{AgentHandle, rename, tools};
use crate::call::{CallRecorder, Caller, Progress, Relay, ToolResult, call_tool, notify, policy};
use crate::events::{Actor, LogLine};
use crate::supervisor::{ServerListing, Subscription, fresh_lists, hints};

/// An agent, for a program that serves it to MCP clients.
#[derive(Debug, Clone, Copy)]
pub struct Gateway<'a>(pub(super) &'a AgentHandle);

impl Gateway<'_> {
    /// What each server offers, in the order of their names. It connects nothing.
    pub async fn listings(self) -> Result<Vec<Arc<ServerListing>>> {
        self.0.listings().await
    }

    /// Lists again where a list has expired, for one server or for all. It connects nothing, and
    /// waits for at most a second.
    pub async fn refresh(self, kind: ListKind, only: Option<&ServerName>) {
        let mut servers = self.0.in_memory();
        servers.retain(|server| only.is_none_or(|only| server.name == *only));
        fresh_lists::refresh(servers, kind).await;
    }

    /// A server's listing, with the list of this kind that such a client is shown. It is the cached
    /// one if the server is not connected, or does not answer within `wait`.
    pub async fn listing_for(
        self,
        server: &str,
        kind: ListKind,
        client: &Capabilities,
        wait: Duration,
    ) -> Result<Arc<ServerListing>> {
        Ok(fresh_lists::listing_for(&*self.0.get(server).await?, kind, client, wait).await)
    }

    /// What a server says about itself to such a client, and whether that is in the stateless era.
    /// `None` if it has never been listed. After `wait`, the cached answer is used.
    pub async fn server_for(
        self,
        server: &str,
        client: &Capabilities,
        wait: Duration,
    ) -> Option<(ServerInfo, bool)> {
        fresh_lists::server_for(&*self.0.get(server).await.ok()?, client, wait).await
    }

    /// Fails if the spec or a person's switch denies the tool that the server names `tool`.
    pub async fn check_allowed(self, server: &str, tool: &str) -> Result<()> {
        policy::check_allowed(&*self.0.get(server).await?, tool)
    }

    /// Passes a client's notification to a server.
    pub async fn notify(
        self,
        server: &str,
        notification: Notification,
        client: Option<&Capabilities>,
    ) -> Result<()> {
        notify(&self.0.get(server).await?, notification, client).await
    }

    /// Yields when the agent's servers, statuses or lists may have changed, in any process. Changes
    /// between two reads are merged. Make it before the first look, so that none is missed.
    pub fn changes(self) -> BoxStream<'static, ()> {
        let state = (self.0.context.changed.subscribe(), self.0.clone());
        unfold(state, |mut state| async {
            Some((state.0.changed().await.ok()?, state))
        })
        .boxed()
    }

    /// The server that an exposed tool or prompt belongs to, and that server's own name for it.
    /// A name that is not remembered connects the server. If that fails, its reason is the error.
    pub async fn resolve(self, kind: ListKind, exposed: &str) -> Result<(String, String)> {
        let (server, name) = tools::resolve(self.0, kind, exposed).await?;
        Ok((server.name.to_string(), name))
    }

    /// As [`Agent::call_tool`](super::Agent::call_tool), with members for the request's `_meta`.
    pub async fn call_tool(
        self,
        server: &str,
        tool: &str,
        arguments: Json,
        meta: Option<Object>,
    ) -> Result<ToolResult> {
        let mut recorder = self.0.record_own_call(tool, &arguments, meta.as_ref());
        let calling =
            self.call_recorded([server, tool], &arguments, meta.as_ref(), &recorder, drop);
        let outcome = calling.await;
        recorder.end_with(&outcome, |_| {});
        outcome
    }

    /// Starts the record of a `tools/call` with these `params`. An endpoint does that before it knows
    /// the server, so that a refused call is logged too.
    pub fn record_call(self, actor: Actor, params: &Object) -> CallRecorder {
        self.0.record_call(actor, params)
    }

    /// As [`Gateway::call_tool`], for a call whose record the endpoint has started, and will end.
    pub async fn call_recorded(
        self,
        [server, tool]: [&str; 2],
        arguments: &Json,
        meta: Option<&Object>,
        recorder: &CallRecorder,
        on_progress: impl FnMut(Progress),
    ) -> Result<ToolResult> {
        call_tool(
            self.0.get(server).await?,
            (tool, arguments, meta),
            recorder,
            on_progress,
        )
        .await
    }

    /// As [`Agent::relay`](super::Agent::relay), for an endpoint that uses [`Gateway::record_call`].
    pub async fn relay(
        self,
        server: &str,
        method: &str,
        params: Object,
        caller: &Caller,
    ) -> Result<Relay> {
        Ok(Relay::new(
            self.0.get(server).await?,
            method,
            params,
            caller,
        ))
    }

    /// Says that this process serves the agent to one client only. New connections declare its
    /// capabilities, so that its calls need no second MCP session or child.
    ///
    /// Gives the servers' requests that belong to no call, until another host is set.
    pub fn set_host(
        self,
        capabilities: Capabilities,
    ) -> BoxStream<'static, (ServerName, ServerRequest)> {
        let mut requests = self.0.context.host.set_only_client(capabilities);
        poll_fn(move |cx| requests.poll_recv(cx)).boxed()
    }

    /// Says that one of several clients has arrived. New connections declare its capabilities, so
    /// that they list the tools that this client would see.
    pub fn expect_callers(self, capabilities: Capabilities) {
        self.0.context.host.expect(capabilities);
    }

    /// Notifications that belong to no call, such as resource updates and logs, with their server.
    /// A reader that falls behind loses the oldest.
    pub fn notifications(self) -> BoxStream<'static, (ServerName, Notification)> {
        latest(self.0.context.host.notifications())
    }

    /// What the servers of this process log from now on. A reader that falls behind loses the oldest.
    pub fn log_lines(self) -> BoxStream<'static, (ServerName, Vec<LogLine>)> {
        latest(self.0.context.host.log_lines())
    }

    /// For a program that serves one host, which reaches these servers in another way. From now on,
    /// every handle on this agent in this process acts as if they did not exist.
    pub async fn leave_out(self, servers: Vec<ServerName>) -> Result<()> {
        self.0.leave_out(servers).await
    }

    /// The name of the server that has this name, or else had it before a rename.
    pub async fn current_name(self, name: &str) -> Result<ServerName> {
        rename::current_name(self.0, name).await
    }

    /// Asks a server for a resource's updates, which arrive in [`Gateway::notifications`]. The inner
    /// error is the server's own refusal.
    pub async fn subscribe(
        self,
        server: &str,
        uri: &str,
    ) -> Result<Result<Subscription, RpcError>> {
        let server = self.0.get(server).await?;
        Subscription::new(&server, uri)
            .await
            .map_err(|error| hints::for_server(error, &server.key))
    }

    /// Tells the connected servers that were offered roots that these have changed.
    pub async fn roots_changed(self) {
        let connected: Vec<_> = self
            .0
            .in_memory()
            .iter()
            .filter_map(|server| server.connection())
            .collect();
        join_all(
            connected
                .iter()
                .map(|active| active.connection.roots_changed()),
        )
        .await;
    }
}

fn latest<T: Clone + Send + 'static>(receiver: Receiver<T>) -> BoxStream<'static, T> {
    let stream = unfold(receiver, |mut receiver| async {
        loop {
            match receiver.recv().await {
                Err(RecvError::Lagged(_)) => {}
                received => return Some((received.ok()?, receiver)),
            }
        }
    });
    stream.fuse().boxed()
}
