//! Queueing calls, storing them in the background, and keeping the log within its age and size.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep_core::{Result, Timestamp, after};
use mcpkeep_store::{Batch, Commit, Expect, Scan};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::row::{EncodedCalls, MAX_SPAN, ROW_BYTES, call_id};
use super::{CallDetail, CallLogSettings, CallRecord, CallsRow};
use crate::db::{Db, Row, TenantRow, kinds};
use crate::env::DEFAULT_NAME;

/// A tenant may have as much of this queued as is still free.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// With this much queued, the writer does not wait for its interval.
const WRITE_AT_BYTES: usize = 2 << 20;
/// Leaves room for the calls that come while the writer wakes, which would cost a second commit.
const BATCH_BYTES: usize = 2 * WRITE_AT_BYTES;
const ROWS_PER_BATCH: usize = 100;
const SIZES_PER_PAGE: usize = 1000;
/// Calls tend to come in bursts, which are written together.
const FIRST_WRITE_DELAY: Duration = Duration::from_millis(100);
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a shutdown waits for the calls that it has ended, and then for the store.
const LAST_CALLS_TIMEOUT: Duration = Duration::from_secs(1);
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct CallLog {
    db: Db,
    settings: CallLogSettings,
    counter: AtomicU64,
    dropped: AtomicU64,
    queue: Mutex<Queue>,
    has_calls: Notify,
    has_many: Notify,
    running_calls: TaskTracker,
    writer: Once,
}

#[derive(Default)]
struct Queue {
    /// Each tenant's, oldest first.
    by_tenant: BTreeMap<String, Queued>,
    bytes: usize,
}

#[derive(Default)]
struct Queued {
    rows: Vec<Unwritten>,
    bytes: usize,
    dropped: u64,
}

/// The calls of one row. Once it is taken from the queue it never changes, so writing it again
/// after a failure stores nothing twice.
#[derive(Default)]
struct Unwritten {
    calls: EncodedCalls,
    oldest: Timestamp,
    /// The time and id of its newest call.
    newest: (Timestamp, String),
    bytes: usize,
    dropped: u64,
    /// Its size once it has been compressed.
    stored_bytes: usize,
}

impl CallLog {
    pub fn new(db: Db, settings: CallLogSettings) -> Self {
        Self {
            counter: AtomicU64::new(db.env.random_number()),
            db,
            settings,
            dropped: AtomicU64::new(0),
            queue: Mutex::default(),
            has_calls: Notify::new(),
            has_many: Notify::new(),
            running_calls: TaskTracker::new(),
            writer: Once::new(),
        }
    }

    /// What this process keeps of a tenant's calls, unless the tenant asks for less.
    pub fn detail(&self, tenant: &str) -> CallDetail {
        let is_personal = || self.db.is_local && tenant == DEFAULT_NAME;
        (self.settings.detail).unwrap_or_else(|| match is_personal() {
            true => CallDetail::Full,
            false => CallDetail::Summary,
        })
    }

    /// How many calls this process has failed to store.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// A shutdown waits a moment for the token to be dropped, so that the call is stored.
    pub fn begin_call(self: &Arc<Self>) -> TaskTrackerToken {
        (self.writer).call_once(|| drop(self.db.env.spawn(self.clone().run())));
        self.running_calls.token()
    }

    /// The time and id of a call that ends now.
    pub fn stamp(&self) -> (Timestamp, String) {
        let (now, counter) = (self.db.env.now(), self.counter.fetch_add(1, Relaxed));
        (now, call_id(now.as_microsecond().unsigned_abs(), counter))
    }

    /// Never waits. A call for which there is no room is only counted.
    pub fn push(&self, call: CallRecord) {
        if self.detail(&call.tenant) == CallDetail::Off {
            return;
        }
        let (bytes, queue) = (call.bytes(), &mut *self.queue.lock());
        let queued = match queue.by_tenant.get_mut(&call.tenant) {
            Some(queued) => queued,
            None => {
                self.has_calls.notify_one();
                queue.by_tenant.entry(call.tenant.clone()).or_default()
            }
        };
        if queued.bytes + bytes > MAX_QUEUED_BYTES.saturating_sub(queue.bytes) {
            queued.dropped += 1;
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        if queue.bytes / WRITE_AT_BYTES < (queue.bytes + bytes) / WRITE_AT_BYTES {
            self.has_many.notify_one();
        }
        queue.bytes += bytes;
        queued.add(call, bytes);
    }

    async fn run(self: Arc<Self>) {
        let (mut taken, closing) = (Vec::new(), &self.db.env.closing);
        let writing = async {
            loop {
                self.has_calls.notified().await;
                let _ = timeout(FIRST_WRITE_DELAY, self.has_many.notified()).await;
                while let Err(error) = self.write_all(&mut taken).await {
                    tracing::debug!(%error, "calls are stored later");
                    sleep(WRITE_INTERVAL).await;
                }
                let pause = WRITE_INTERVAL - FIRST_WRITE_DELAY;
                if timeout(pause, self.has_many.notified()).await.is_ok() {
                    self.has_many.notify_one();
                }
            }
        };
        closing.run_until_cancelled(writing).await;
        self.running_calls.close();
        let _ = timeout(LAST_CALLS_TIMEOUT, self.running_calls.wait()).await;
        let last_write = timeout(LAST_WRITE_TIMEOUT, self.write_all(&mut taken)).await;
        if !matches!(last_write, Ok(Ok(()))) {
            tracing::warn!("the store did not take the last calls, so the call log lacks them");
        }
    }

    /// Writes what an earlier run left in `taken`, and then all that is queued. Cancel-safe.
    async fn write_all(&self, taken: &mut Vec<(String, Unwritten)>) -> Result<()> {
        self.write(taken).await?;
        let by_tenant = std::mem::take(&mut self.queue.lock().by_tenant);
        for (tenant, mut queued) in by_tenant {
            if queued.dropped > 0 {
                queued.rows.push(Unwritten {
                    newest: self.stamp(),
                    dropped: queued.dropped,
                    ..Unwritten::default()
                });
            }
            taken.extend(queued.rows.into_iter().map(|row| (tenant.clone(), row)));
        }
        self.write(taken).await
    }

    async fn write(&self, taken: &mut Vec<(String, Unwritten)>) -> Result<()> {
        while !taken.is_empty() {
            let mut bytes = 0;
            let fitting = taken.iter().take(ROWS_PER_BATCH).take_while(|(_, row)| {
                bytes += row.bytes;
                bytes - row.bytes < BATCH_BYTES
            });
            let count = fitting.count();
            while self.commit(&mut taken[..count]).await? == Commit::Conflict {}
            let mut written = BTreeMap::<String, usize>::new();
            for (tenant, row) in taken.drain(..count) {
                *written.entry(tenant).or_default() += row.stored_bytes;
                self.queue.lock().bytes -= row.bytes;
            }
            for (tenant, bytes) in written {
                self.trim_by_chance(&tenant, bytes).await?;
            }
        }
        Ok(())
    }

    /// The batch depends on each tenant's row, so nothing is stored for a tenant that is removed.
    async fn commit(&self, rows: &mut [(String, Unwritten)]) -> Result<Commit> {
        let of_tenants = rows.chunk_by_mut(|one, other| one.0 == other.0);
        let batches = join_all(of_tenants.map(|rows| self.batch_of_tenant(rows))).await;
        let mut all = Batch::new();
        for batch in batches {
            all.append(batch?);
        }
        match all.is_empty() {
            true => Ok(Commit::Applied(0)),
            false => self.db.store.commit_unannounced(all).await,
        }
    }

    async fn batch_of_tenant(&self, rows: &mut [(String, Unwritten)]) -> Result<Batch> {
        let (name, mut batch) = (rows[0].0.clone(), Batch::new());
        let Some(stored) = self.db.get::<TenantRow>(&TenantRow::key(&name)).await? else {
            return Ok(batch);
        };
        let tenant = match stored.row {
            Ok(it) if it.erase_at.is_none() && it.call_detail != Some(CallDetail::Off) => it,
            _ => return Ok(batch),
        };
        batch.check(stored.key, Expect::Version(stored.version));
        let removes_contents = tenant.call_detail == Some(CallDetail::Summary)
            && self.detail(&name) == CallDetail::Full;
        for (_, row) in rows {
            if removes_contents || row.oldest < tenant.created_at {
                row.calls.retain(|call| {
                    if removes_contents {
                        call.remove_contents();
                    }
                    // Older calls are those of a removed tenant that had this name.
                    call.at >= tenant.created_at
                });
            }
            let (key, text) = (CallsRow::key(&row.newest.1), row.calls.to_row(row.dropped));
            let mut value = self.db.encode_text(&key, &text, CallsRow::IS_COMPRESSED);
            row.stored_bytes = value.secret.as_ref().map_or(0, Vec::len);
            value.tags = vec![kinds::tenant_tag(&name)];
            value.due_at = Some(after(row.newest.0, self.settings.max_age));
            batch.put(key, Expect::Any, value);
        }
        Ok(batch)
    }

    /// Adding up a log reads an entry for each row, so it is done about once for each eighth of the
    /// limit that is written. Chance decides, since most processes end long before they write that.
    async fn trim_by_chance(&self, tenant: &str, written: usize) -> Result<()> {
        let (limit, chance) = (
            self.settings.max_bytes,
            self.db.env.random_number() as usize,
        );
        match chance % (limit / 8).max(1) < written {
            true => self.trim(CallsRow::scan(Some(tenant)), limit).await,
            false => Ok(()),
        }
    }

    pub async fn delete_expired(&self) -> Result<()> {
        let expired = CallsRow::scan(None).due_by(self.db.env.now());
        self.trim(expired, 0).await
    }

    /// Deletes the rows that match, but for the newest that fit in `room` bytes.
    async fn trim(&self, scan: Scan, mut room: usize) -> Result<()> {
        let mut scan = scan.limit(SIZES_PER_PAGE);
        loop {
            let mut sizes = self.db.store.scan_sizes(&scan).await?;
            scan.after = sizes.get(SIZES_PER_PAGE - 1).map(|(key, _)| key.clone());
            sizes.retain(|(_, bytes)| {
                room = room.saturating_sub(*bytes);
                room == 0
            });
            for rows in sizes.chunks(ROWS_PER_BATCH) {
                let mut batch = Batch::new();
                for (key, _) in rows {
                    batch.delete(key.clone(), Expect::Any);
                }
                let _unconditional = self.db.store.commit_unannounced(batch).await?;
            }
            if scan.after.is_none() {
                return Ok(());
            }
        }
    }
}

impl Queued {
    fn add(&mut self, call: CallRecord, bytes: usize) {
        let fits = |row: &Unwritten| {
            // Either way, since threads race and the clock may be set back.
            let is_near = |at: Timestamp| {
                at.as_microsecond().abs_diff(call.at.as_microsecond()) <= MAX_SPAN / 2
            };
            row.bytes < ROW_BYTES && is_near(row.oldest) && is_near(row.newest.0)
        };
        let mut row = (self.rows.pop_if(|row| fits(row))).unwrap_or_else(|| Unwritten {
            oldest: call.at,
            ..Unwritten::default()
        });
        row.calls.push(&call);
        row.oldest = row.oldest.min(call.at);
        if call.id > row.newest.1 {
            row.newest = (call.at, call.id);
        }
        row.bytes += bytes;
        self.bytes += bytes;
        self.rows.push(row);
    }
}
