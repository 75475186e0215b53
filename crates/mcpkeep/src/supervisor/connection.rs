//! A ready connection, and the task that monitors it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::select_all;
use mcpkeep_core::lifecycle::{self, Run};
use mcpkeep_core::{Backoff, Class, Code};
use mcpkeep_wire::shared::RunMark;
use mcpkeep_wire::{Charge, Connection, Event, Failure, ListKind, Notification, Object};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::pacing::paced;
use super::{
    Intent, Plan, Services, Supervisor, attempt, challenge, lists, local, subscriptions, watched,
};
use crate::auth::Remote;
use crate::db::slot;

/// Its first wait also spaces out the listings of a server that announces changes without pause.
pub(super) const RETRY_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(200), Duration::from_secs(300));

/// A server that keeps changing its lists has them stored this many times without delay, and then
/// once in each interval. This process shows every change at once.
const SAVES_AT_ONCE: u32 = 10;
const SAVE_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct ActiveConnection {
    pub run: Run,
    pub connection: Connection,
    pub plan: Plan,
    /// For each kind of list, the number of the last listing that succeeded. It is locked while
    /// listing, so that an older list never replaces a newer one.
    pub(super) last_listing: [tokio::sync::Mutex<u64>; 4],
    pub(super) listings_begun: AtomicU64,
    pub(super) signals: Arc<Signals>,
    calls: TaskTracker,
    pub(super) run_mark: Option<RunMark>,
    _files: Charge,
}

/// Work for the monitoring task. Repeated signals merge, so nothing queues up. Each has a loop of
/// its own, so none waits for another.
#[derive(Default)]
pub(super) struct Signals {
    pub list_changed: [Notify; 4],
    list_announced: [AtomicBool; 4],
    pub lists_unsaved: Notify,
    check_wanted: Notify,
    pub watched: Notify,
    lost: watch::Sender<Option<Failure>>,
}

/// Takes the messages of a connection that belong to no call.
pub(super) fn event_handler(
    supervisor: &Arc<Supervisor>,
    run: Run,
    signals: Arc<Signals>,
) -> Arc<dyn Fn(Event) + Send + Sync> {
    let supervisor = Arc::downgrade(supervisor);
    Arc::new(move |event| {
        let Some(supervisor) = supervisor.upgrade() else {
            return;
        };
        let host = &supervisor.agent.host;
        match event {
            Event::ListStale(kind) => signals.list_changed[slot(kind)].notify_one(),
            Event::ListChanged(kind) => {
                // Templates have no announcement of their own.
                let is_announced = kind != ListKind::Templates;
                signals.list_announced[slot(kind)].store(is_announced, Ordering::SeqCst);
                signals.list_changed[slot(kind)].notify_one();
            }
            Event::StreamFailed => signals.check_wanted.notify_one(),
            Event::Lost(failure) => drop(signals.lost.send_replace(Some(failure))),
            Event::Request(request) => host.route(&supervisor, request),
            Event::Notification(notification) => host.notify(&supervisor.name, notification),
            Event::Log(source, text) => local::log(&supervisor, source, &text),
            Event::Output(line) => {
                let mut state = supervisor.state.lock();
                if state.lifecycle.is_current(run) && state.lifecycle.is_connecting() {
                    state.startup_output = Some(line);
                }
            }
        }
    })
}

impl ActiveConnection {
    pub(super) fn new(
        run: Run,
        connection: Connection,
        plan: Plan,
        signals: Arc<Signals>,
        files: Charge,
    ) -> Self {
        Self {
            run,
            connection,
            plan,
            last_listing: Default::default(),
            listings_begun: AtomicU64::new(0),
            signals,
            calls: TaskTracker::new(),
            run_mark: None,
            _files: files,
        }
    }

    /// Has the server pinged, after a failure that may or may not mean that it is down.
    pub fn request_check(&self) {
        self.signals.check_wanted.notify_one();
    }

    /// Counts as a call in flight for as long as the token is held.
    pub fn begin_call(&self) -> TaskTrackerToken {
        self.calls.token()
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Takes the spec's new headers at once, so that the very next call has them.
    pub(super) fn update_headers(&self, intent: &Intent, services: &Services) {
        let spec = intent
            .row
            .clone()
            .and_then(|row| Plan::resolve(row.spec(), &self.plan.variables, &services.settings));
        match spec.and_then(|spec| Remote::of(&spec, &services.accounts)) {
            Ok(remote) => self
                .connection
                .set_headers(remote.map(|remote| remote.headers).unwrap_or_default()),
            Err(error) => drop(self.signals.lost.send_replace(Some(error.into()))),
        }
        self.signals
            .list_changed
            .iter()
            .for_each(Notify::notify_one);
    }

    /// Reports a failure that ends this connection.
    pub async fn fail(&self, supervisor: &Arc<Supervisor>, failure: Failure) {
        let is_current = supervisor.state.lock().lifecycle.is_current(self.run);
        let mut error = attempt::reclassify(supervisor, failure.error.clone());
        if is_current && error.class() == Class::SignIn {
            let recorded = challenge::record(supervisor, &self.plan, &failure, true).await;
            error = recorded.err().unwrap_or(error);
        }
        // One oversized message ends a stream that calls share, but a new connection may work.
        if error.code() == Code::MessageTooLarge {
            error = error.with_code(Code::ConnectionLost);
        }
        supervisor.step(lifecycle::Event::Failed(self.run, error));
    }

    /// Keeps tokens, lists and subscriptions up to date, until the connection fails.
    pub(super) async fn monitor(&self, supervisor: &Arc<Supervisor>) {
        let mut lost = self.signals.lost.subscribe();
        let lost = async { lost.wait_for(Option::is_some).await.ok()?.clone() };
        let no_token = async { Some(Failure::from(self.plan.tokens.as_ref()?.keep_fresh().await)) };
        let relisting =
            select_all(ListKind::ALL.map(|kind| Box::pin(self.keep_listed(supervisor, kind))));
        let never_failing = async {
            tokio::join!(
                self.keep_saved(supervisor),
                subscriptions::restore(supervisor, self)
            );
            None
        };
        let failure = tokio::select! {
            Some(failure) = lost => failure,
            Some(failure) = no_token => failure,
            Some(failure) = never_failing => failure,
            (failure, ..) = relisting => failure,
            failure = self.keep_checked(supervisor) => failure,
            failure = watched::keep_checked(supervisor, self) => failure,
        };
        Box::pin(self.fail(supervisor, failure)).await;
    }

    async fn keep_listed(&self, supervisor: &Supervisor, kind: ListKind) -> Failure {
        let (changed, mut failures) = (&self.signals.list_changed[slot(kind)], 0);
        loop {
            changed.notified().await;
            let is_announced =
                self.signals.list_announced[slot(kind)].swap(false, Ordering::SeqCst);
            let before = supervisor.listing().fingerprint(kind).to_owned();
            let relisting = Box::pin(lists::relist(supervisor, self, kind));
            let outcome = Box::pin(paced(supervisor, relisting)).await;
            match outcome.unwrap_or_else(|no_room| Err(no_room.into())) {
                Ok(()) => {
                    failures = 0;
                    // A client of this server alone may be shown another list, which did change.
                    if is_announced && supervisor.listing().fingerprint(kind) == before {
                        let notice = Notification::new(kind.changed_method(), Object::new());
                        supervisor.agent.host.notify(&supervisor.name, notice);
                    }
                }
                Err(failure) if failure.error.class() == Class::Transient => {
                    failures += 1;
                    changed.notify_one();
                    self.request_check();
                }
                Err(failure) => return failure,
            }
            sleep(RETRY_BACKOFF.wait(failures, supervisor.env().random_number())).await;
        }
    }

    async fn keep_saved(&self, supervisor: &Supervisor) {
        // Each save moves `allowance_used_until` on by one interval.
        let (mut failures, mut allowance_used_until) = (0, Instant::now());
        loop {
            self.signals.lists_unsaved.notified().await;
            let Some(lists) = supervisor.listing().raw().cloned() else {
                continue;
            };
            if Box::pin(lists::store(supervisor, &self.plan, &lists, &self.signals)).await {
                failures = 0;
                allowance_used_until = allowance_used_until.max(Instant::now()) + SAVE_INTERVAL;
                let used = allowance_used_until.saturating_duration_since(Instant::now());
                sleep(used.saturating_sub(SAVE_INTERVAL * (SAVES_AT_ONCE - 1))).await;
            } else {
                sleep(RETRY_BACKOFF.wait(failures, supervisor.env().random_number())).await;
                failures += 1;
            }
        }
    }

    /// When an origin fails, all its connections want a check at once, and each may open a socket.
    async fn keep_checked(&self, supervisor: &Supervisor) -> Failure {
        loop {
            self.signals.check_wanted.notified().await;
            match Box::pin(paced(supervisor, self.connection.check())).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) => return failure,
                Err(_no_room) => self.request_check(),
            }
        }
    }
}
