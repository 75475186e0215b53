//! A ready connection, and the task that looks after it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::future::select_all;
use mcpkeep_core::lifecycle::Run;
use mcpkeep_core::{Backoff, Class, Result};
use mcpkeep_wire::{Connection, Event, Failure, ListKind};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::{Plan, Supervisor};
use crate::auth::Remote;
use crate::offer::slot;
use crate::records::ServerRow;

/// The first wait also spaces out the listings of a server that announces changes without pause.
pub(super) const CHORE_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(200), Duration::from_secs(300));

pub(crate) struct Live {
    pub run: Run,
    pub connection: Connection,
    pub plan: Plan,
    /// One listing of each kind at a time, so that an older one never replaces a newer.
    /// Each holds the number of the last listing of its kind that succeeded.
    pub(super) listing: [tokio::sync::Mutex<u64>; 4],
    pub(super) listings_begun: AtomicU64,
    pub(super) chores: Arc<Chores>,
    calls: Arc<()>,
}

/// What has been asked of the watching task. Asking twice is asking once, so nothing queues, and
/// each chore has its own loop, so none waits for another.
#[derive(Default)]
pub(super) struct Chores {
    pub stale: [Notify; 4],
    pub unsaved: Notify,
    doubted: Notify,
    lost: watch::Sender<Option<Failure>>,
}

impl Live {
    pub(super) fn new(run: Run, connection: Connection, plan: Plan, chores: Arc<Chores>) -> Self {
        Self {
            run,
            connection,
            plan,
            listing: Default::default(),
            listings_begun: AtomicU64::new(0),
            chores,
            calls: Arc::default(),
        }
    }

    /// Has the connection checked, after a failure that may or may not have been its own.
    pub fn doubt(&self) {
        self.chores.doubted.notify_one();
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
                Event::ListChanged(kind) => chores.stale[slot(kind)].notify_one(),
                Event::StreamFailed => chores.doubted.notify_one(),
                Event::Lost(failure) => drop(chores.lost.send_replace(Some(failure))),
                Event::Request(question) => {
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

    /// Done at once and not as a chore, so that the very next call has them.
    pub(super) fn take_headers(&self, live: &Live, row: Result<Arc<ServerRow>>) {
        let settings = &self.shared().settings;
        let remote = row
            .and_then(|row| Plan::resolve(row.spec(), settings))
            .and_then(|spec| Remote::of(&spec, settings));
        match remote {
            Ok(remote) => live
                .connection
                .set_headers(remote.map(|remote| remote.headers).unwrap_or_default()),
            Err(error) => drop(live.chores.lost.send_replace(Some(error.into()))),
        }
        live.chores.stale.iter().for_each(Notify::notify_one);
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
        let relisting =
            select_all(ListKind::ALL.map(|kind| Box::pin(self.keep_listed(live, kind))));
        let endless = async {
            tokio::join!(self.keep_saved(live), self.restore_subscriptions(live));
            None
        };
        let failure = tokio::select! {
            Some(failure) = lost => failure,
            Some(failure) = tokenless => failure,
            Some(failure) = endless => failure,
            (failure, ..) = relisting => failure,
            failure = keep_checked(live) => failure,
        };
        Box::pin(self.broke(live, failure)).await;
    }

    async fn keep_listed(&self, live: &Live, kind: ListKind) -> Failure {
        let (stale, mut failures) = (&live.chores.stale[slot(kind)], 0);
        loop {
            stale.notified().await;
            match Box::pin(self.relist(live, kind)).await {
                Ok(()) => failures = 0,
                Err(failure) if failure.error.class() == Class::Transient => {
                    failures += 1;
                    stale.notify_one();
                    live.doubt();
                }
                Err(failure) => return failure,
            }
            sleep(CHORE_BACKOFF.wait(failures, self.shared().jitter())).await;
        }
    }

    async fn keep_saved(&self, live: &Live) {
        let mut failures = 0;
        loop {
            live.chores.unsaved.notified().await;
            let Some(listing) = self.offer().listing().cloned() else {
                continue;
            };
            if Box::pin(self.remember(&live.plan, &listing, &live.chores)).await {
                failures = 0;
            } else {
                sleep(CHORE_BACKOFF.wait(failures, self.shared().jitter())).await;
                failures += 1;
            }
        }
    }
}

async fn keep_checked(live: &Live) -> Failure {
    loop {
        live.chores.doubted.notified().await;
        if let Err(failure) = Box::pin(live.connection.check()).await {
            return failure;
        }
    }
}
