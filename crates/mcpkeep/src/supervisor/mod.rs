//! One server in this process: its connection, its lists and its status.
//!
//! A [`Supervisor`] shows the stored [`Intent`] to the state machine in `mcpkeep-core`, and runs the
//! effects that it answers with. `attempt` connects, an [`ActiveConnection`] is the result, and a
//! [`ServerListing`] is what the server offers after tool policy. A step is synchronous and made
//! under one lock, so whoever causes one sees its result at once.

mod activity;
mod attempt;
pub(crate) mod challenge;
mod children;
mod connection;
mod context;
pub(crate) mod demand;
pub(crate) mod elicitation;
pub(crate) mod fresh_lists;
pub(crate) mod hints;
mod host;
mod intent;
mod last_failure;
mod listing;
pub(crate) mod lists;
pub(crate) mod local;
mod logged_state;
mod pacing;
mod plan;
mod policy;
mod state;
mod subscriptions;
pub(crate) mod tool_changes;
pub(crate) mod watched;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use mcpkeep_core::lifecycle::{Demand, Effect, Event, Run, SignInProgress};
use mcpkeep_core::{Class, Result, ServerName, Status};
use mcpkeep_store::{Key, Version};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub(crate) use self::connection::ActiveConnection;
pub(crate) use self::context::{AgentContext, AgentUser, ReloadServer, ServerSettings, Services};
pub(crate) use self::intent::Intent;
use self::last_failure::LastFailure;
pub(crate) use self::last_failure::UnloadedFailures;
pub(crate) use self::listing::tools_fingerprint;
pub use self::listing::{Entry, ServerListing};
pub(crate) use self::pacing::Pacing;
use self::pacing::WaitingCaller;
pub(crate) use self::plan::Plan;
pub(crate) use self::policy::ToolPolicy;
use self::state::State;
pub use self::subscriptions::Subscription;
use crate::auth::{Account, AccountWatcher};
use crate::db::ServerRow;
use crate::env::Env;

pub(crate) struct Supervisor {
    pub services: Arc<Services>,
    pub agent: Arc<AgentContext>,
    pub name: ServerName,
    pub key: Key,
    state: Mutex<State>,
    changed: watch::Sender<()>,
    /// Its child processes. The next attempt starts one only when these are gone.
    children: TaskTracker,
    /// Keeps a subscribe and an unsubscribe in the order in which they were asked for.
    subscribing: tokio::sync::Mutex<()>,
}

/// Reading its state.
impl Supervisor {
    pub fn env(&self) -> &Env {
        &self.services.db.env
    }

    pub fn intent(&self) -> Intent {
        self.state.lock().intent.clone()
    }

    pub fn row(&self) -> Result<Arc<ServerRow>> {
        self.state.lock().intent.row.clone()
    }

    pub fn version(&self) -> Version {
        self.state.lock().intent.version
    }

    pub fn listing(&self) -> Arc<ServerListing> {
        self.state.lock().listing.clone()
    }

    pub fn connection(&self) -> Option<Arc<ActiveConnection>> {
        self.state.lock().connection.clone()
    }

    /// The one source of every status that is shown.
    pub fn status(&self) -> Status {
        self.state.lock().status(&self.name, &self.key)
    }

    pub fn policy<'a>(&'a self, row: &'a ServerRow) -> ToolPolicy<'a> {
        let tenant = self.state.lock().intent.tenant.clone();
        ToolPolicy::new(&self.name, row, tenant, &self.services.settings)
    }

    pub fn is_pinned(&self) -> bool {
        self.row().is_ok_and(|row| row.spec.pin_tools)
    }

    pub fn is_lazy(&self) -> bool {
        self.row().is_ok_and(|row| row.spec.lazy)
    }

    /// Whether no first attempt is under way.
    pub fn is_settled(&self) -> bool {
        self.state.lock().lifecycle.is_settled()
    }

    /// Whether a first attempt, a call or a subscription is under way.
    pub fn is_busy(&self) -> bool {
        self.state.lock().is_busy()
    }

    /// Whether this process keeps the server connected.
    pub fn is_in_use(&self) -> bool {
        self.state.lock().lifecycle.is_in_use()
    }
}

/// Waiting. Callers bring their own deadlines.
impl Supervisor {
    pub async fn settled(&self) {
        self.wait_until(|state| state.lifecycle.is_settled()).await;
    }

    /// Waits until no attempt and no code exchange is under way. The attempt then goes before those
    /// that nobody waits for.
    pub async fn attempt_over(&self) {
        let _waiting = WaitingCaller::new(self);
        self.wait_until(|state| {
            let is_exchanging =
                state.connection.is_none() && state.progress() == SignInProgress::Exchanging;
            state.stopped || !state.lifecycle.is_connecting() && !is_exchanging
        })
        .await;
    }

    /// Waits until its children have exited, which has a deadline, or it is enabled again.
    pub async fn children_gone(&self) {
        tokio::select! {
            () = self.children.wait() => {}
            () = self.wait_until(|state| state.lifecycle.facts().enabled) => {}
        }
    }

    async fn wait_until(&self, is_over: impl Fn(&State) -> bool) {
        let mut changes = self.changed.subscribe();
        while !is_over(&self.state.lock()) {
            // The sender is our own, so it outlives this wait.
            let _ = changes.changed().await;
        }
    }
}

/// Stepping the state machine.
impl Supervisor {
    pub fn new(
        services: Arc<Services>,
        agent: Arc<AgentContext>,
        name: ServerName,
        intent: Intent,
    ) -> Arc<Self> {
        let (account, children) = (intent.account.clone(), TaskTracker::new());
        children.close();
        let supervisor = Arc::new(Self {
            key: ServerRow::key(&agent.tenant, &agent.name, &name),
            state: Mutex::new(State::new(&name, intent, &services)),
            services,
            agent,
            name,
            changed: watch::Sender::new(()),
            children,
            subscribing: tokio::sync::Mutex::default(),
        });
        supervisor.state.lock().last_failure =
            supervisor.services.unloaded_failures.take(&supervisor.key);
        supervisor.watch(account);
        supervisor
    }

    pub fn set_intent(self: &Arc<Self>, intent: Intent) {
        let account = intent.account.clone();
        let mut state = self.state.lock();
        if (intent.version, &intent.tenant) == (state.intent.version, &state.intent.tenant) {
            return;
        }
        // Kept until the lock is released, since dropping an account takes another lock.
        let _before = state.replace_intent(&self.name, intent, &self.services.settings);
        let facts = state.facts();
        self.step_locked(&mut state, Event::Observed(facts));
        drop(state);
        self.watch(account);
    }

    /// Also reads the facts again, since the account may have changed before we began to watch.
    fn watch(self: &Arc<Self>, account: Option<Arc<Account>>) {
        if let Some(account) = account {
            let watcher: Weak<Self> = Arc::downgrade(self);
            account.add_watcher(watcher);
            self.observe();
        }
    }

    /// Shows the state machine the stored facts as they are now.
    pub fn observe(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let facts = state.facts();
        self.step_locked(&mut state, Event::Observed(facts));
    }

    /// Stops for good, because its row is gone or the manager is shutting down.
    pub fn stop(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.stopped = true;
        if self.env().closing.is_cancelled() {
            state.log_shutdown(&self.key, &self.services);
        }
        if let Some(failure) = state.last_failure.take() {
            self.services.unloaded_failures.put(&self.key, failure);
        }
        drop(state);
        self.observe();
    }

    /// Closes the connection if nobody uses it. A caller marks the agent as wanted before it takes
    /// the connection under this lock, so no caller has its connection closed.
    pub fn go_idle(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if !state.lifecycle.is_in_use() || state.is_busy() || self.agent.activity.is_wanted() {
            return;
        }
        // Whoever watches a server that is down is waiting to see it come back.
        let is_watched = state
            .watched_at
            .is_some_and(|at| at.elapsed() < watched::WATCHED_FOR);
        if is_watched && state.is_down() {
            return;
        }
        let was_connected = state.connection.is_some();
        (state.listed_here, state.is_called_for) = (false, false);
        self.step_locked(&mut state, Event::WentIdle);
        if was_connected {
            state.log(&self.key, &self.services);
        }
    }

    pub fn step(self: &Arc<Self>, event: Event) {
        let Event::Demanded(demand) = event else {
            return self.step_locked(&mut self.state.lock(), event);
        };
        self.agent.activity.mark_wanted();
        let mut state = self.state.lock();
        state.is_called_for |= demand != Demand::Keep;
        if !state.waits_for_call() {
            self.step_locked(&mut state, event);
        }
    }

    fn step_locked(self: &Arc<Self>, state: &mut State, event: Event) {
        let env = self.env();
        let is_demand = matches!(event, Event::Demanded(_));
        let is_outcome = matches!(&event, Event::Failed(run, _) | Event::Connected(run, _) if state.lifecycle.is_current(*run));
        if is_outcome {
            state.last_failure = match &event {
                Event::Failed(_, error) if error.class() != Class::SignIn => Some(LastFailure {
                    identity: state.lifecycle.facts().identity.clone(),
                    error: error.clone(),
                    at: env.now(),
                }),
                _ => None,
            };
        }
        let effect = state.lifecycle.step(event, env.now(), env.random_number());
        match (effect, &state.connection) {
            (Some(Effect::Connect { run, make_link }), _) => self.connect(state, run, make_link),
            (Some(Effect::Disconnect), _) => state.disconnect(env),
            (Some(Effect::Update), Some(active)) => {
                active.update_headers(&state.intent, &self.services)
            }
            (Some(Effect::Check), Some(active)) => {
                active.connection.reopen_streams();
                active.request_check();
            }
            // Every turn and call makes a demand, and nearly always nothing changes.
            (None, _) if is_demand => return,
            _ => {}
        }
        if is_outcome {
            state.checked_at = Some(env.now());
            state.log(&self.key, &self.services);
            // Our attempt brought no lists, so another process's are the newest that there are.
            if !state.listed_here {
                state.set_lists(
                    &self.name,
                    state.intent.cached_lists.clone(),
                    &self.services.settings,
                );
            }
        } else if effect.is_some() && !is_demand {
            state.logged.take_if(|logged| logged.name != "retrying");
        }
        self.set_timer(state);
        self.announce();
    }

    fn announce(&self) {
        self.changed.send_replace(());
        self.agent.changed.send_replace(());
    }

    fn connect(self: &Arc<Self>, state: &mut State, run: Run, make_link: bool) {
        state.disconnect(self.env());
        let task = self.env().spawn(attempt::run(self.clone(), run, make_link));
        state.task = Some(AbortOnDropHandle::new(task));
    }

    fn set_timer(self: &Arc<Self>, state: &mut State) {
        let deadline = state.lifecycle.deadline();
        if deadline == state.timer.as_ref().map(|(at, _)| *at) {
            return;
        }
        state.timer = deadline.map(|at| {
            let supervisor = self.clone();
            let timer = self.env().spawn(async move {
                supervisor.env().sleep_until(at).await;
                let mut state = supervisor.state.lock();
                // Taken out first, so that a new timer is set if the clock has just gone back.
                let _own = state.timer.take();
                supervisor.step_locked(&mut state, Event::Tick);
            });
            (at, AbortOnDropHandle::new(timer))
        });
    }

    /// Reads the server's row again, as after writing it.
    pub async fn reload(&self) -> Result<()> {
        match self.agent.servers.upgrade() {
            Some(servers) => servers.reload_server(&self.name).await,
            None => Ok(()),
        }
    }
}

/// The status of a server that has no supervisor in this process.
pub(crate) fn status_at_rest(
    services: &Services,
    name: &ServerName,
    key: &Key,
    intent: Intent,
) -> Status {
    State::new(name, intent, services).status(name, key)
}

#[async_trait]
impl AccountWatcher for Supervisor {
    fn account_changed(self: Arc<Self>) {
        self.observe();
    }

    async fn reload_server(&self) -> Result<()> {
        self.reload().await
    }
}
