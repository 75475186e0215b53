//! A ready connection, and the task that looks after it.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::lifecycle::Run;
use mcpkeep_core::{Backoff, Class, Result};
use mcpkeep_wire::{Connection, Event, Failure, ListKind, RpcError};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{Plan, Supervisor};
use crate::auth::Remote;
use crate::offer::slot;

/// The first wait also spaces out the listings of a server that announces changes without pause.
const RELIST_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(300));

pub(crate) struct Live {
    pub run: Run,
    pub connection: Connection,
    pub plan: Plan,
    pub(super) listing: tokio::sync::Mutex<()>,
    chores: Arc<Chores>,
    calls: Arc<()>,
}

/// What has been asked of the watching task. Asking twice is asking once, so nothing queues.
#[derive(Default)]
pub(super) struct Chores {
    due: Mutex<Due>,
    asked: Notify,
    lost: watch::Sender<Option<Failure>>,
}

#[derive(Default)]
pub(super) struct Due {
    pub stale: [bool; 4],
    pub new_headers: bool,
    pub check: bool,
    pub woke: bool,
}

impl Chores {
    pub fn ask(&self, mark: impl FnOnce(&mut Due)) {
        mark(&mut self.due.lock());
        self.asked.notify_one();
    }

    async fn wait_for(&self, is_due: impl Fn(&Due) -> bool) {
        while !is_due(&self.due.lock()) {
            self.asked.notified().await;
        }
    }
}

impl Live {
    pub(super) fn new(run: Run, connection: Connection, plan: Plan, chores: Arc<Chores>) -> Self {
        Self {
            run,
            connection,
            plan,
            listing: tokio::sync::Mutex::default(),
            chores,
            calls: Arc::default(),
        }
    }

    pub(super) fn ask(&self, mark: impl FnOnce(&mut Due)) {
        self.chores.ask(mark);
    }

    /// Has the connection checked, after a failure that may or may not have been its own.
    pub fn doubt(&self) {
        self.ask(|due| due.check = true);
    }

    /// Counts as a call in flight for as long as it is held.
    pub fn begin_call(&self) -> Arc<()> {
        self.calls.clone()
    }

    pub(super) fn has_calls(&self) -> bool {
        Arc::strong_count(&self.calls) > 1
    }
}

impl Supervisor {
    pub(super) fn listener(
        self: &Arc<Self>,
        run: Run,
        chores: Arc<Chores>,
    ) -> Arc<dyn Fn(Event) + Send + Sync> {
        let supervisor = Arc::downgrade(self);
        Arc::new(move |event| {
            let Some(supervisor) = supervisor.upgrade() else {
                return;
            };
            match event {
                Event::ListChanged(kind) => chores.ask(|due| due.stale[slot(kind)] = true),
                Event::Lost(failure) => drop(chores.lost.send_replace(Some(failure))),
                Event::Question(question) => {
                    supervisor.roster.route_question(&supervisor.name, question)
                }
                Event::Notification(notification) => {
                    if let Some(listeners) = supervisor.roster.notifications.get() {
                        let _ = listeners.send((supervisor.name.clone(), notification));
                    }
                }
                Event::Output(line) => {
                    let mut inner = supervisor.inner.lock();
                    if inner.lifecycle.is_current(run) && inner.lifecycle.is_connecting() {
                        inner.progress = Some(line);
                    }
                }
            }
        })
    }

    /// Runs until the connection fails, or the machine drops this task.
    pub(super) async fn watch_over(self: &Arc<Self>, live: &Live) {
        let mut lost = live.chores.lost.subscribe();
        let lost = async {
            lost.wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|lost| lost.clone())
        };
        let tokenless =
            async { Some(Failure::from(live.plan.tokens.as_ref()?.keep_fresh().await)) };
        let failure = tokio::select! {
            Some(failure) = lost => failure,
            Some(failure) = tokenless => failure,
            failure = self.do_chores(live) => failure,
        };
        Box::pin(self.broke(live, failure)).await;
    }

    async fn do_chores(&self, live: &Live) -> Failure {
        let followed: Vec<String> = self.inner.lock().subscriptions.keys().cloned().collect();
        for uri in followed {
            if let Err(failure) = Box::pin(live.connection.subscribe(&uri)).await {
                tracing::debug!(server = %self.name, error = %failure.error, "a subscription was not restored");
            }
        }
        let mut failures = 0;
        loop {
            live.chores.wait_for(Due::is_any).await;
            let due = std::mem::take(&mut *live.chores.due.lock());
            match Box::pin(self.do_due(live, due)).await {
                Ok(true) => failures = 0,
                Ok(false) => failures += 1,
                Err(failure) => return failure,
            }
            // A failing list backs off, but the other chores do not wait for it.
            let rest = RELIST_BACKOFF.wait(failures, self.shared().jitter());
            let _ = tokio::time::timeout(
                rest,
                live.chores.wait_for(|due| due.check || due.new_headers),
            )
            .await;
        }
    }

    /// False if a list could not be had for now.
    async fn do_due(&self, live: &Live, mut due: Due) -> Result<bool, Failure> {
        if due.new_headers {
            let settings = &self.shared().settings;
            let spec = Plan::resolve(self.intent().row?.spec(), settings)?;
            if let Some(remote) = Remote::of(&spec, settings)? {
                live.connection.set_headers(remote.headers);
            }
            due.stale = [true; 4];
        }
        if due.woke {
            live.connection.reopen_streams();
        }
        if due.check {
            live.connection.check().await?;
        }
        let mut listed = true;
        for kind in ListKind::ALL
            .into_iter()
            .filter(|kind| due.stale[slot(*kind)])
        {
            match self.relist(live, kind).await {
                Err(failure) if failure.error.class() == Class::Passing => {
                    live.ask(|due| due.stale[slot(kind)] = true);
                    listed = false;
                }
                other => other?,
            }
        }
        Ok(listed)
    }

    /// Follows a resource until [`Supervisor::unsubscribe`], across reconnects.
    pub async fn subscribe(self: &Arc<Self>, uri: &str) -> Result<Result<(), RpcError>> {
        let live = self.live().await?;
        let accepted = live
            .connection
            .subscribe(uri)
            .await
            .map_err(|failure| failure.error)?;
        if accepted.is_ok() {
            *self
                .inner
                .lock()
                .subscriptions
                .entry(uri.to_owned())
                .or_default() += 1;
        }
        Ok(accepted)
    }

    pub fn unsubscribe(&self, uri: String) {
        let mut inner = self.inner.lock();
        let Some(followers) = inner.subscriptions.get_mut(&uri) else {
            return;
        };
        *followers -= 1;
        if *followers == 0 {
            inner.subscriptions.remove(&uri);
            if let Some(live) = inner.live.clone() {
                self.shared()
                    .in_background(async move { live.connection.unsubscribe(&uri).await });
            }
        }
    }
}

impl Due {
    fn is_any(&self) -> bool {
        self.stale.contains(&true) || self.new_headers || self.check
    }
}
