//! The manager's background loops: following the store, attending to what is due, and noticing
//! that the machine has slept.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::lifecycle::Event;
use mcpkeep_core::{Code, Result, ServerName};
use mcpkeep_store::{Change, Changes, Key, Scan, Store, Version};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep};

use crate::auth::Account;
use crate::keys::KeyRow;
use crate::log::{self, Logged};
use crate::loopback::PortRow;
use crate::mail;
use crate::presence::{self, UsageRow};
use crate::records::{AccountRow, Row, ServerRow};
use crate::service::TicketRow;
use crate::shared::Shared;
use crate::tenants::finish_removals;

const FEED_WAIT: Duration = Duration::from_secs(30);
const AFTER_STORE_FAULT: Duration = Duration::from_millis(250);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const BEAT: Duration = Duration::from_secs(1);
/// A difference between the two clocks that no scheduling delay explains.
const CLOCK_JUMP: Duration = Duration::from_secs(10);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
const PRUNED_PER_COMMIT: usize = 200;
const MAX_ACCOUNTS_TENDED: usize = 64;

/// How far this process has followed the store's change feed.
#[derive(Default)]
pub(crate) struct FeedPosition {
    applied: watch::Sender<Version>,
    /// Has the follower look now, and not at its next poll.
    behind: Notify,
}

impl FeedPosition {
    /// Waits until all that any process has committed so far is applied here. If the store is slow
    /// or down, it gives up, and the caller goes on with what is in memory.
    pub async fn catch_up(&self, store: &dyn Store) {
        let catching_up = async {
            let Ok(head) = store.head().await else { return };
            if *self.applied.borrow() < head {
                self.behind.notify_one();
                let _ = self
                    .applied
                    .subscribe()
                    .wait_for(|applied| *applied >= head)
                    .await;
            }
        };
        let _ = tokio::time::timeout(CATCH_UP_TIMEOUT, catching_up).await;
    }
}

pub(crate) fn start(shared: &Arc<Shared>, cursor: Version) {
    shared.feed.applied.send_replace(cursor);
    shared.mail.bells.begin_at(cursor);
    shared.in_background(follow_store(shared.clone(), cursor));
    shared.in_background(tend_accounts(shared.clone()));
    shared.in_background(watch_clock(shared.clone()));
    shared.in_background(tidy(shared.clone()));
    shared.in_background(presence::keep_sweeping(shared.clone()));
    if let Some(unused_for) = shared.settings.delete_agents_after {
        shared.in_background(presence::delete_unused_agents(shared.clone(), unused_for));
    }
    if shared.settings.answer_callbacks {
        shared.in_background(crate::loopback::keep_answering(shared.clone()));
    }
}

/// The cursor moves only past changes that were applied, so a store fault loses none.
async fn follow_store(shared: Arc<Shared>, mut cursor: Version) {
    let mut is_down = false;
    loop {
        // With no wait, the end of an outage is seen even if nothing is written.
        let wait = if is_down { Duration::ZERO } else { FEED_WAIT };
        let store = &shared.records.store;
        let page = tokio::select! {
            biased;
            page = store.changes(cursor, wait) => page,
            () = shared.feed.behind.notified() => store.changes(cursor, Duration::ZERO).await,
        };
        let followed = match page.inspect(|page| shared.mail.bells.follow(page)) {
            Ok(Changes::Since { changes, cursor }) => {
                apply(&shared, changes).await.map(|()| cursor)
            }
            Ok(Changes::Missed { cursor }) => read_everything_again(&shared).await.map(|()| cursor),
            Err(error) => Err(error),
        };
        match followed {
            Ok(reached) => {
                cursor = reached;
                shared.feed.applied.send_replace(cursor);
                if std::mem::take(&mut is_down) {
                    tracing::warn!("the store answers again");
                }
            }
            Err(error) => {
                if error.code() == Code::StoreUnavailable && !is_down {
                    is_down = true;
                    tracing::warn!(%error, "the store is down, so writes and refreshes fail");
                }
                tracing::debug!(%error, "changes from other processes are delayed");
                sleep(AFTER_STORE_FAULT).await;
            }
        }
    }
}

async fn apply(shared: &Arc<Shared>, changes: Vec<Change>) -> Result<()> {
    let latest: BTreeMap<Key, Version> = changes
        .into_iter()
        .map(|change| (change.key, change.version))
        .collect();
    // Servers first: one that is gone must not react to the end of its account.
    for (key, version) in latest.iter().filter(|(key, _)| key.kind == ServerRow::KIND) {
        if let (Some(roster), Ok(name)) = (shared.loaded_roster(key), ServerName::new(&key.name)) {
            roster.follow(&name, Some(*version)).await?;
        }
    }
    let usage = latest.keys().filter(|key| key.kind == UsageRow::KIND);
    for roster in usage.filter_map(|key| shared.loaded_roster(key)) {
        roster.presence.forget_stamp();
    }
    for key in latest.keys().filter(|key| key.kind == KeyRow::KIND) {
        shared.follow_keys(Some(&key.name)).await?;
    }
    if latest.keys().any(|key| key.kind == log::Event::KIND) {
        shared.events.written.send_replace(());
    }
    if latest.keys().any(|key| key.kind == PortRow::KIND) {
        shared.follow_port().await?;
    }
    for key in latest.keys().filter(|key| key.kind == AccountRow::KIND) {
        let account = shared.accounts.lock().get(key).and_then(Weak::upgrade);
        if let Some(account) = account {
            account.reload().await?;
        }
        shared.sign_ins_changed();
    }
    Ok(())
}

async fn read_everything_again(shared: &Arc<Shared>) -> Result<()> {
    shared.events.written.send_replace(());
    shared.follow_keys(None).await?;
    shared.follow_port().await?;
    for roster in shared.loaded_rosters() {
        roster.presence.forget_stamp();
        roster.follow_all().await?;
    }
    shared.sign_ins_changed();
    Ok(())
}

/// Any process does any tenant's overdue work, so none of it depends on the one that began it.
async fn tend_accounts(shared: Arc<Shared>) {
    let places = Arc::new(Semaphore::new(MAX_ACCOUNTS_TENDED));
    let mut resume_after = None;
    loop {
        let mut scan = Scan::kind(AccountRow::KIND)
            .due_by(shared.now())
            .limit(MAX_ACCOUNTS_TENDED);
        // Going round keeps rows that stay due, such as damaged ones, from starving the rest.
        if let Some(key) = resume_after.take() {
            scan = scan.after(key);
        }
        let due = shared.records.store.scan(&scan).await.unwrap_or_default();
        resume_after = due
            .last()
            .filter(|_| due.len() == MAX_ACCOUNTS_TENDED)
            .map(|record| record.key.clone());
        for record in due {
            let Ok(place) = places.clone().acquire_owned().await else {
                return;
            };
            let tending = shared.clone();
            shared.finish(async move {
                if let Err(error) =
                    async { Account::open(&tending, record.key).await?.tend().await }.await
                {
                    tracing::debug!(%error, "an account's overdue work is left for later");
                }
                drop(place);
            });
        }
        sleep(BEAT).await;
    }
}

async fn prune_expired(shared: &Shared) -> Result<()> {
    for kind in [TicketRow::KIND, KeyRow::KIND, log::MarkRow::KIND] {
        loop {
            let mut transaction = shared.records.transaction();
            let expired = Scan::kind(kind).due_by(shared.now());
            // A conflict means that another process is at the same work.
            if !(transaction.delete_page(expired, PRUNED_PER_COMMIT).await?
                && transaction.commit().await?)
            {
                break;
            }
        }
    }
    Ok(())
}

async fn tidy(shared: Arc<Shared>) {
    loop {
        if let Err(error) = log::prune(&shared.records)
            .await
            .and(prune_expired(&shared).await)
        {
            tracing::debug!(%error, "old events, notices, tickets and logins are left for later");
        }
        if let Err(error) = finish_removals(&shared).await {
            tracing::debug!(%error, "a tenant's removal is left for later");
        }
        if let Err(error) = mail::prune(&shared).await {
            tracing::debug!(%error, "old mail is left for later");
        }
        sleep(TIDY_INTERVAL).await;
    }
}

/// Across sleep, some systems stop the monotonic clock and some do not, so both are compared with
/// the beat.
async fn watch_clock(shared: Arc<Shared>) {
    loop {
        let (monotonic, wall) = (Instant::now(), shared.now());
        sleep(BEAT).await;
        if shared
            .now()
            .duration_since(wall)
            .unsigned_abs()
            .max(monotonic.elapsed())
            < BEAT + CLOCK_JUMP
        {
            continue;
        }
        tracing::info!("the clock jumped, so tokens and connections are checked");
        shared.wire.http.forget_connections();
        shared.clock_jumped.notify_waiters();
        for supervisor in shared
            .loaded_rosters()
            .iter()
            .flat_map(|roster| roster.known())
        {
            supervisor.step(Event::ClockJumped);
        }
    }
}
