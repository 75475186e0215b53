//! The public handle on one agent.

use std::fmt;
use std::time::Duration;

use futures_util::stream::BoxStream;
use mcpkeep_core::{Link, Result, Secret, ServerSpec, Status};
use mcpkeep_wire::{Json, ListKind, Object, meta};

use super::{Gateway, Manager};
use crate::agents::approval::{self, PendingTools, ToolState};
use crate::agents::diagnosis::{self, Diagnosis};
use crate::agents::reconcile::{self, ReconcileOptions, Reconciled};
use crate::agents::servers::{self, Removed};
use crate::agents::settings::{self, ServerPatch, ServerSettings};
use crate::agents::sign_in::{self, Login, LoginOptions};
use crate::agents::watch::{self, Update};
use crate::agents::{AgentHandle, Author, ServerSet, checks, notices, rename, tools};
use crate::call::{
    Caller, Ending, Progress, PromptResult, Relay, ResourceResult, TOOLS_CALL, ToolResult,
    call_tool, get_prompt, read_resource,
};
use crate::events::{Event, History, LogLine, Notice};
use crate::supervisor::{Entry, ServerListing};
use crate::toolset::Toolset;

/// A named set of servers inside a tenant. It exists once it has a server.
///
/// A handle is cheap to make and to clone, and all handles on one agent share its connections.
/// Dropping a future from any method leaves the store consistent.
#[derive(Clone)]
pub struct Agent {
    pub(super) handle: AgentHandle,
    pub(super) manager: Manager,
}

impl Agent {
    /// Its name.
    pub fn name(&self) -> &str {
        self.handle.name()
    }

    /// Its tenant's name.
    pub fn tenant_name(&self) -> &str {
        self.handle.tenant()
    }

    /// The manager that it belongs to.
    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    /// A handle that does only what this author may.
    pub fn on_behalf_of(&self, author: Author) -> Self {
        let (handle, manager) = (self.handle.on_behalf_of(Some(author)), self.manager.clone());
        Self { handle, manager }
    }

    /// Its tools, for a model loop.
    pub fn toolset(&self) -> Toolset {
        Toolset::new(self.handle.clone())
    }

    /// What it takes to serve this agent as an MCP server.
    pub fn gateway(&self) -> Gateway<'_> {
        Gateway(&self.handle)
    }
}

/// Changing its servers.
impl Agent {
    /// Stores a server, connects, and returns the outcome of that attempt.
    ///
    /// Repeating it is safe: it takes the spec's options, and makes a new attempt unless the server
    /// is ready. The same program may get other arguments. Another URL or program, or a change that
    /// would cost the sign-in, needs [`Agent::replace`].
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
    /// let spec = mcpkeep::ServerSpec::local("npx", ["-y", "some-server"]).trusted();
    /// println!("{}", agent.add("files", spec).await?.state);
    /// # Ok(()) }
    /// ```
    pub async fn add(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        servers::put(&self.handle, name, spec, false).await
    }

    /// As [`Agent::add`], whatever has that name now. A grant that is left unused is revoked.
    pub async fn replace(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        servers::put(&self.handle, name, spec, true).await
    }

    /// Changes only what `patch` names, and does not wait for a connection. Of a server that
    /// a reconcile added, only `writes` can be changed.
    pub async fn patch(&self, name: &str, patch: &ServerPatch) -> Result<Status> {
        settings::patch(&self.handle, name, patch).await
    }

    /// What [`Agent::replace`] would drop that no spec shows, in words for a person.
    #[doc(hidden)]
    pub async fn preview_replace(&self, name: &str, spec: ServerSpec) -> Result<Vec<&'static str>> {
        servers::preview_replace(&self.handle, name, spec).await
    }

    /// Stores a server under a free name, and connects nothing. Unlike [`Agent::add`], it takes a
    /// command that is not installed yet.
    pub async fn register(&self, name: &str, spec: ServerSpec) -> Result<Status> {
        servers::register(&self.handle, name, spec).await
    }

    /// Switches a server on, and makes a new attempt unless it is ready.
    pub async fn enable(&self, name: &str) -> Result<Status> {
        servers::enable(&self.handle, name).await
    }

    /// Switches a server off in every process. It keeps its grant, and a reconcile leaves it off.
    pub async fn disable(&self, name: &str) -> Result<Status> {
        servers::disable(&self.handle, name).await
    }

    /// Makes a new connection in every process that uses the server, even if it is ready.
    pub async fn reconnect(&self, name: &str) -> Result<Status> {
        servers::reconnect(&self.handle, name).await
    }

    /// Removes a server and stops its child. If no other server uses its grant, that is revoked.
    pub async fn remove(&self, name: &str) -> Result<Removed> {
        servers::remove(&self.handle, name).await
    }

    /// Makes the agent's applied servers equal to `desired`. Call it on every turn.
    ///
    /// It is one transaction, it does not wait for connections, and an unchanged set writes nothing.
    /// A change only to tool policy, time-outs or headers keeps the connection. A detached server's
    /// grant is kept for thirty days. If any entry is bad, nothing changes, and the error names each.
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
    /// let linear = mcpkeep::ServerSpec::remote("https://mcp.linear.app/mcp");
    /// agent.reconcile([("linear", linear)]).await?;
    /// agent.wait_settled(std::time::Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn reconcile(&self, desired: impl Into<ServerSet>) -> Result<Reconciled> {
        self.reconcile_with(desired, ReconcileOptions::default())
            .await
    }

    /// As [`Agent::reconcile`], with options.
    pub async fn reconcile_with(
        &self,
        desired: impl Into<ServerSet>,
        options: ReconcileOptions,
    ) -> Result<Reconciled> {
        reconcile::reconcile(&self.handle, desired.into(), options).await
    }

    /// Detaches every server, whoever added it, in one transaction. Grants are kept for thirty
    /// days. If a server is managed and the author is no admin, nothing changes.
    pub async fn delete(&self) -> Result<Reconciled> {
        reconcile::detach_all(&self.handle).await
    }
}

/// Signing in.
impl Agent {
    /// Makes a new attempt, and gives a link if the server has no grant or needs more scope. A live
    /// link is shared. If none can be made, the error says why.
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
    /// if let Some(link) = agent.login("linear").await?.link {
    ///     println!("Open {}", link.url());
    ///     agent.wait_for_sign_in("linear", &link).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn login(&self, name: &str) -> Result<Login> {
        self.login_with(name, LoginOptions::default()).await
    }

    /// As [`Agent::login`], with options.
    pub async fn login_with(&self, name: &str, options: LoginOptions) -> Result<Login> {
        sign_in::login(&self.handle, name, &options).await
    }

    /// Waits until this link's sign-in ends, in whichever process, and then connects.
    ///
    /// A decline, a cancellation and expiry are errors. The result has a link if the person is
    /// needed once more, as when another program took the callback port.
    pub async fn wait_for_sign_in(&self, name: &str, link: &Link) -> Result<Login> {
        sign_in::wait(&self.handle, name, link).await
    }

    /// The link of the newest sign-in that waits, even if the server works without one.
    pub async fn pending_link(&self, name: &str) -> Result<Option<Link>> {
        sign_in::pending_link(&self.handle, name).await
    }

    /// Makes a link unusable, unless it has been used already.
    pub async fn cancel_sign_in(&self, name: &str, link: &Link) -> Result<Status> {
        sign_in::cancel(&self.handle, name, link).await
    }

    /// Stores a bearer token in place of any grant, and connects with it.
    ///
    /// While there is a sign-in that works, nothing changes unless the token is shown to work. The
    /// error is then `token_rejected`, `token_unverified` if the server lists its tools to anyone,
    /// or whatever kept the server from answering.
    pub async fn set_token(&self, name: &str, token: impl Into<Secret>) -> Result<Status> {
        sign_in::set_token(&self.handle, name, token.into()).await
    }

    /// Signs in with this OAuth client from now on, in place of any in the spec.
    ///
    /// It is stored beside the spec, so it survives a reconcile. [`Agent::replace`] drops it, as
    /// does a change of the URL or the OAuth settings. Another client's grant is revoked.
    pub async fn set_client(&self, name: &str, id: &str, secret: Option<Secret>) -> Result<Status> {
        servers::set_client(&self.handle, name, id, secret).await
    }

    /// Drops the client from [`Agent::set_client`], or else the spec's, and revokes its grant.
    pub async fn clear_client(&self, name: &str) -> Result<Status> {
        settings::clear_client(&self.handle, name).await
    }

    /// Revokes the grant for all of the tenant's servers that share it, and forgets their pending
    /// sign-ins and lists. The grant is unusable at once. If its provider is down, revoking is retried.
    pub async fn logout(&self, name: &str) -> Result<Status> {
        sign_in::logout(&self.handle, name).await
    }
}

/// Looking at its servers. Only the checks, `wait_settled` and `diagnose` connect.
impl Agent {
    /// One server's status.
    pub async fn status(&self, name: &str) -> Result<Status> {
        self.handle.catch_up().await;
        Ok(self.handle.get(name).await?.status())
    }

    /// Every server's status, in the order of their names.
    pub async fn statuses(&self) -> Result<Vec<Status>> {
        self.handle.statuses().await
    }

    /// Gives a server another name. It keeps its sign-in, its switches and its approvals, and no
    /// denied tool becomes allowed.
    pub async fn rename(&self, name: &str, new_name: &str) -> Result<Status> {
        rename::rename(&self.handle, name, new_name).await
    }

    /// What a server has lately written to stderr or logged, in any process, oldest first. It gives
    /// the lines after the one with this id; 0 reads from the start.
    pub async fn logs(&self, name: &str, after: u64) -> Result<Vec<LogLine>> {
        let server = self.handle.get(name).await?;
        server.services.server_logs.read(&server.key, after).await
    }

    /// The stored spec, secrets included, with its variables unresolved.
    pub async fn spec(&self, name: &str) -> Result<ServerSpec> {
        Ok(self.handle.get_fresh(name).await?.row()?.spec())
    }

    /// The settings that may be shown to someone who must not see the spec's secrets.
    pub async fn settings(&self, name: &str) -> Result<ServerSettings> {
        settings::read(&self.handle, name).await
    }

    /// Connects one server now, and returns its status after the attempt or after `wait`.
    pub async fn check(&self, name: &str, wait: Duration) -> Result<Status> {
        checks::check(&self.handle, name, wait).await
    }

    /// As [`Agent::check`], but a server that is ready also has to show that it still answers.
    pub async fn recheck(&self, name: &str, wait: Duration) -> Result<Status> {
        checks::recheck(&self.handle, name, wait).await
    }

    /// As [`Agent::check`], for all servers in parallel.
    pub async fn check_all(&self, wait: Duration) -> Result<Vec<Status>> {
        checks::check_all(&self.handle, wait).await
    }

    /// Keeps all servers connected from now on, and waits at most `wait` for the first attempts
    /// under way. Returns whether they all ended in time. A server that is retrying delays nothing.
    pub async fn wait_settled(&self, wait: Duration) -> Result<bool> {
        checks::wait_settled(&self.handle, wait).await
    }

    /// Tries each step of connecting, on a connection of its own. It refreshes a token that is due,
    /// but registers no client and makes no link.
    pub async fn diagnose(&self, name: &str) -> Result<Diagnosis> {
        diagnosis::diagnose(&self.handle, name).await
    }

    /// A page of the notices after the one with this id, oldest first; 0 reads from the start.
    ///
    /// Store the last id together with what you did with them, and a crash neither loses nor doubles
    /// one. The error is `cursor_lost` if later ones have been pruned, or if the store was restored
    /// from a backup that is older than this id. Then begin again from 0.
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent, mut last_seen: u64) -> mcpkeep::Result<()> {
    /// for notice in agent.notices(last_seen).await? {
    ///     println!("{}", notice.text);
    ///     last_seen = notice.id;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn notices(&self, after: u64) -> Result<Vec<Notice>> {
        notices::read(&self.handle, after).await
    }

    /// As [`Agent::notices`], for events. Those about the tenant's grants are among them.
    pub async fn events(&self, after: u64) -> Result<Vec<Event>> {
        let log = &self.handle.services.events;
        log.read(Some(self.tenant_name()), Some(self.name()), after)
            .await
    }

    /// One server's last `limit` events, oldest first. Those about its grant are among them.
    pub async fn server_events(&self, server: &str, limit: usize) -> Result<Vec<Event>> {
        let log = &self.handle.services.events;
        log.last_of_server([self.tenant_name(), self.name(), server], limit)
            .await
    }

    /// The states that one server has been in this week, and its events without the routine ones.
    pub async fn history(&self, name: &str) -> Result<History> {
        let server = self.handle.get(name).await?;
        (server
            .services
            .events
            .history(&server.key, &server.status()))
        .await
    }

    /// A snapshot of the statuses, and then changes and events from any process.
    ///
    /// While it is read, each connected remote server is checked every twenty seconds, and one that
    /// is down keeps being retried.
    ///
    /// A slow reader costs no memory. The stream goes on after an error; after `cursor_lost`,
    /// events may have been missed.
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
    /// use futures_util::TryStreamExt;
    ///
    /// let mut updates = agent.watch().await?;
    /// while let Some(update) = updates.try_next().await? {
    ///     println!("{update:?}");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn watch(&self) -> Result<BoxStream<'static, Result<Update>>> {
        watch::watch(&self.handle).await
    }
}

/// Its tools. Lists come from what is remembered, and connect nothing.
impl Agent {
    /// Calls a tool by its exposed name, connecting its server first if need be.
    ///
    /// A call that may have reached the server is never sent again: the error is `outcome_unknown`.
    /// If a sign-in is needed, the error has a live link. Dropping the future cancels the call.
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
    /// match agent.call("linear_list_issues", serde_json::json!({"limit": 3})).await {
    ///     Ok(result) => println!("{}", result.text()),
    ///     Err(error) => println!("{error}; sign in at {:?}", error.auth_url()),
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn call(&self, tool: &str, arguments: impl Into<Json>) -> Result<ToolResult> {
        let arguments = arguments.into();
        let mut recorder = self.handle.record_own_call(tool, &arguments, None);
        let calling = async {
            let (server, tool) = tools::resolve(&self.handle, ListKind::Tools, tool).await?;
            call_tool(server, (&tool, &arguments, None), &recorder, drop).await
        };
        let outcome = calling.await;
        recorder.end_with(&outcome, |_| {});
        outcome
    }

    /// As [`Agent::call`], by the server's name and its own name for the tool.
    pub async fn call_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Into<Json>,
    ) -> Result<ToolResult> {
        self.gateway()
            .call_tool(server, tool, arguments.into(), None)
            .await
    }

    /// As [`Agent::call_tool`], and tells `on_progress` of each report from the server.
    pub async fn call_tool_with_progress(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Into<Json>,
        on_progress: impl FnMut(Progress),
    ) -> Result<ToolResult> {
        let (arguments, meta) = (
            arguments.into(),
            Object::new().with(meta::PROGRESS_TOKEN, Json::of(&0)),
        );
        let mut recorder = self.handle.record_own_call(tool, &arguments, None);
        let calling = async {
            let server = self.handle.get(server).await?;
            call_tool(
                server,
                (tool, &arguments, Some(&meta)),
                &recorder,
                on_progress,
            )
            .await
        };
        let outcome = calling.await;
        recorder.end_with(&outcome, |_| {});
        outcome
    }

    /// Sends any MCP request to a server, under the server's own names. Tool policy applies, and a tool
    /// call is logged.
    pub async fn relay(
        &self,
        server: &str,
        method: &str,
        params: Object,
        caller: &Caller,
    ) -> Result<Relay> {
        let recorder = (method == TOOLS_CALL).then(|| {
            self.handle
                .record_call(self.handle.actor().clone(), &params)
        });
        let relay = self.gateway().relay(server, method, params, caller).await;
        match (relay, recorder) {
            (Ok(relay), Some(recorder)) => Ok(relay.recorded(recorder)),
            (Err(error), Some(mut recorder)) => {
                recorder.end(Ending::Error(&error), |_| {});
                Err(error)
            }
            (relay, None) => relay,
        }
    }

    /// Every tool that a model may call, under its exposed name.
    pub async fn tools(&self) -> Result<Vec<Entry>> {
        tools::list(&self.handle).await
    }

    /// The tools that best match a few words or an exact name, best first.
    pub async fn search_tools(&self, query: &str, limit: usize) -> Result<Vec<Entry>> {
        tools::search(&self.handle, query, limit).await
    }

    /// What one server offers: its tools, prompts, resources and instructions.
    pub async fn offer(&self, name: &str) -> Result<std::sync::Arc<ServerListing>> {
        Ok(self.handle.get(name).await?.listing())
    }

    /// All the tools that a server listed, each with whether it is offered.
    pub async fn tool_states(&self, name: &str) -> Result<Vec<ToolState>> {
        approval::tool_states(&self.handle, name).await
    }

    /// Switches one tool, by the server's own name for it. The switch survives a reconcile, and
    /// cannot let through a tool that the spec's policy denies.
    pub async fn set_tool_enabled(&self, name: &str, tool: &str, enabled: bool) -> Result<Status> {
        approval::switch_tool(&self.handle, name, tool, enabled).await
    }

    /// How a pinned server's tools differ from those that were last approved.
    pub async fn pending_tools(&self, name: &str) -> Result<PendingTools> {
        approval::pending_tools(&self.handle, name).await
    }

    /// Approves the tools that [`Agent::pending_tools`] showed under this fingerprint. If they have
    /// changed again since, nothing is approved.
    pub async fn approve(&self, name: &str, fingerprint: &str) -> Result<Status> {
        approval::approve(&self.handle, name, fingerprint, None).await
    }

    /// As [`Agent::approve`], for the changes to these tools only.
    pub async fn approve_tools(
        &self,
        name: &str,
        fingerprint: &str,
        tools: &[String],
    ) -> Result<Status> {
        approval::approve(&self.handle, name, fingerprint, Some(tools)).await
    }
}

/// Its prompts and resources. Lists come from what is remembered, and connect nothing.
impl Agent {
    /// Every prompt, under its exposed name.
    pub async fn prompts(&self) -> Result<Vec<Entry>> {
        tools::list_of(&self.handle, ListKind::Prompts).await
    }

    /// Fills in a prompt, by the server's name and its own name for the prompt. It connects the
    /// server if need be. If a sign-in is needed, the error has a live link.
    ///
    /// ```no_run
    /// # async fn run(agent: mcpkeep::Agent) -> mcpkeep::Result<()> {
    /// let arguments = serde_json::json!({"number": "12"});
    /// println!("{}", agent.get_prompt("github", "review", arguments).await?.text());
    /// # Ok(()) }
    /// ```
    pub async fn get_prompt(
        &self,
        server: &str,
        prompt: &str,
        arguments: impl Into<Json>,
    ) -> Result<PromptResult> {
        let arguments = arguments.into();
        get_prompt(self.handle.get(server).await?, prompt, arguments).await
    }

    /// Every listed resource. An entry's name is its URI.
    pub async fn resources(&self) -> Result<Vec<Entry>> {
        tools::list_of(&self.handle, ListKind::Resources).await
    }

    /// Every resource template. An entry's name is its URI template.
    pub async fn resource_templates(&self) -> Result<Vec<Entry>> {
        tools::list_of(&self.handle, ListKind::Templates).await
    }

    /// Reads a resource from a server, which need not have listed it. It connects as
    /// [`Agent::get_prompt`] does.
    pub async fn read_resource(&self, server: &str, uri: &str) -> Result<ResourceResult> {
        read_resource(self.handle.get(server).await?, uri).await
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}
