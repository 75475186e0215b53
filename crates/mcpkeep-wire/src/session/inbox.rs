//! What has arrived for one call besides its reply, and how long the call has left.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Roots;
use crate::{
    Capabilities, Json, ListKind, LogLevel, Notification, Request, ServerRequest, Step, meta,
};

const MAX_STEPS: usize = 1024;
const MAX_BYTES: usize = 4 << 20;
/// Progress extends a deadline this many times over, or to [`MIN_HARD_CAP`] if that is longer.
const HARD_CAP_FACTOR: u32 = 10;
const MIN_HARD_CAP: Duration = Duration::from_secs(60 * 60);
/// Keeps arithmetic on instants from overflowing.
const MAX_DEADLINE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(crate) struct Inbox {
    caller: u64,
    pub log_level: Option<LogLevel>,
    /// Whether to ask the server for progress, even if the caller did not.
    pub wants_progress: bool,
    /// A broker relays its clients' listings. They are made for no particular roots.
    pub is_listing: bool,
    /// Whether the caller takes notifications that we do not know.
    pub is_transparent: bool,
    pub callers_token: Option<Json>,
    state: Mutex<State>,
}

struct State {
    steps: VecDeque<(Step, usize)>,
    bytes: usize,
    waker: Option<Waker>,
    /// When the deadline last began to run.
    alive_at: Instant,
    open_requests: usize,
    has_progress: bool,
}

/// The call's deadline does not run while this lives.
pub(crate) struct Pause(Arc<Inbox>);

impl Drop for Pause {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.open_requests -= 1;
        state.alive_at = Instant::now();
    }
}

impl Inbox {
    pub fn new(request: &Request) -> Arc<Self> {
        let token = request.params.object("_meta");
        let token = token.and_then(|mut fields| fields.remove(meta::PROGRESS_TOKEN));
        Arc::new(Self {
            caller: request.caller,
            log_level: request.log_level,
            wants_progress: request.method == "tools/call",
            is_listing: ListKind::fetched_by(&request.method).is_some(),
            is_transparent: request
                .capabilities
                .as_ref()
                .is_some_and(Capabilities::is_transparent),
            callers_token: token.filter(|token| !token.is_null()),
            state: Mutex::new(State {
                steps: VecDeque::new(),
                bytes: 0,
                waker: None,
                alive_at: Instant::now(),
                open_requests: 0,
                has_progress: false,
            }),
        })
    }

    /// A level that we do not know passes any filter.
    pub fn wants_log(&self, level: Option<LogLevel>) -> bool {
        self.log_level
            .is_some_and(|least| level.is_none_or(|level| level >= least))
    }

    pub fn progress(&self, notice: Notification, size: usize) {
        self.state.lock().has_progress = true;
        self.report(notice, size);
    }

    /// Takes a task's status as a sign of life, and as progress if the server reports none itself.
    pub fn task_status(&self, notice: Notification) {
        if self.state.lock().has_progress {
            self.state.lock().alive_at = Instant::now();
        } else {
            let size = notice.params.text_len();
            self.report(notice, size);
        }
    }

    fn report(&self, mut notice: Notification, size: usize) {
        self.state.lock().alive_at = Instant::now();
        if let Some(token) = &self.callers_token {
            notice.params.set(meta::PROGRESS_TOKEN, token.clone());
            self.notify(notice, size);
        }
    }

    pub fn notify(&self, notice: Notification, size: usize) {
        self.push(Step::Notification(notice), size);
    }

    pub fn ask(self: &Arc<Self>, request: ServerRequest) -> Pause {
        self.state.lock().open_requests += 1;
        let size = request.params.text_len();
        self.push(Step::Request(request), size);
        Pause(self.clone())
    }

    /// Queues a step. A full queue drops its oldest notifications. If it has none, the new step is
    /// dropped, which refuses a server's request.
    fn push(&self, step: Step, size: usize) {
        let is_notice = |step: &Step| matches!(step, Step::Notification(_));
        let mut state = self.state.lock();
        while state.steps.len() >= MAX_STEPS || state.bytes >= MAX_BYTES {
            let oldest = state.steps.iter().position(|(step, _)| is_notice(step));
            match oldest.and_then(|oldest| state.steps.remove(oldest)) {
                Some((_, size)) => state.bytes -= size,
                None => return,
            }
        }
        state.steps.push_back((step, size));
        state.bytes += size;
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub fn has_steps(&self) -> bool {
        !self.state.lock().steps.is_empty()
    }

    /// The next step. If there is none, `waker` is woken when one arrives.
    pub fn pop(&self, waker: &Waker) -> Option<Step> {
        let mut state = self.state.lock();
        let Some((step, size)) = state.steps.pop_front() else {
            state.waker = Some(waker.clone());
            return None;
        };
        state.bytes -= size;
        Some(step)
    }

    /// The caller has not polled since `left`, so that time does not count as the server's silence.
    pub fn resume(&self, left: Instant) {
        let now = Instant::now();
        let mut state = self.state.lock();
        state.alive_at = now.min(state.alive_at + now.duration_since(left));
    }

    /// Resolves to the time waited, after `deadline` of silence from the server or at the hard cap.
    pub async fn expired(&self, deadline: Duration) -> Duration {
        let deadline = deadline.min(MAX_DEADLINE);
        let cap = (deadline * HARD_CAP_FACTOR).max(MIN_HARD_CAP);
        let start = Instant::now();
        let mut due = start + deadline;
        loop {
            sleep_until(due.min(start + cap)).await;
            let (now, state) = (Instant::now(), self.state.lock());
            due = match state.open_requests {
                0 => state.alive_at + deadline,
                _ => now + deadline.max(Duration::from_millis(10)),
            };
            if now >= start + cap {
                return cap;
            } else if now >= due {
                return deadline;
            }
        }
    }
}

/// The calls that use a session or are waiting for it. They outlast a session that is replaced.
#[derive(Default)]
pub(crate) struct ActiveCalls {
    /// Oldest first.
    inboxes: Mutex<BTreeMap<u64, Arc<Inbox>>>,
    /// The roots that these calls are made with.
    pub roots: Roots,
    /// The resources that the session is subscribed to.
    pub subscriptions: Mutex<BTreeSet<String>>,
}

/// Removes its call from [`ActiveCalls`] when dropped.
pub(crate) struct ActiveCall(Arc<ActiveCalls>, u64);

impl Drop for ActiveCall {
    fn drop(&mut self) {
        remove_call(&mut self.0.inboxes.lock(), self.1);
    }
}

/// An emptied map keeps its last node. That is freed too, since an idle server's would have left the
/// CPU's cache by its next call.
pub(super) fn remove_call<T>(calls: &mut BTreeMap<u64, T>, id: u64) -> Option<T> {
    let removed = calls.remove(&id);
    if calls.is_empty() {
        calls.clear();
    }
    removed
}

impl ActiveCalls {
    /// `ticket` must be greater than any before it.
    pub fn join(self: &Arc<Self>, ticket: u64, inbox: &Arc<Inbox>) -> ActiveCall {
        self.inboxes.lock().insert(ticket, inbox.clone());
        ActiveCall(self.clone(), ticket)
    }

    /// The latest call that `fits`, or else the latest. `None` unless all calls have one caller.
    pub fn of_only_caller(&self, fits: impl Fn(&Inbox) -> bool) -> Option<Arc<Inbox>> {
        let calls = self.inboxes.lock();
        let latest = calls.values().next_back()?;
        if calls.values().any(|call| call.caller != latest.caller) {
            return None;
        }
        let fitting = calls.values().rev().find(|call| fits(call));
        Some(fitting.unwrap_or(latest).clone())
    }
}
