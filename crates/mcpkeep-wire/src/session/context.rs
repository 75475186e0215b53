//! What the sessions of one connection share: its events, its tasks and its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mcpkeep_core::Code;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Capabilities, Event, Failure, Options, Wire};

enum Phase {
    Opening,
    Open,
    Over(Failure),
}

/// Whether the server also speaks the era that the main session is not in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OtherEra {
    Unknown,
    Spoken,
    Refused,
    /// The try failed in a way that proves nothing. The next connection tries again.
    Failed,
}

pub(crate) struct Context {
    pub wire: Wire,
    pub startup_deadline: Duration,
    pub other_era: Mutex<OtherEra>,
    /// The capabilities of the MCP session whose lists count, if not the connection's own.
    pub list_source: Mutex<Option<Capabilities>>,
    /// Tells the notification streams to reconnect.
    pub reopen: Notify,
    pub over: CancellationToken,
    on_event: Arc<dyn Fn(Event) + Send + Sync>,
    phase: Mutex<Phase>,
    next_id: AtomicU64,
    tasks: TaskTracker,
    /// Clean-up starts in `Drop`, which may run on any thread.
    runtime: Handle,
}

impl Context {
    pub fn new(wire: &Wire, options: &Options) -> Self {
        Self {
            wire: wire.clone(),
            startup_deadline: options.startup_deadline,
            other_era: Mutex::new(OtherEra::Unknown),
            list_source: Mutex::default(),
            reopen: Notify::new(),
            over: CancellationToken::new(),
            on_event: options.on_event.clone(),
            phase: Mutex::new(Phase::Opening),
            next_id: AtomicU64::new(1),
            tasks: TaskTracker::new(),
            runtime: Handle::current(),
        }
    }

    pub fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub fn jitter(&self) -> u64 {
        self.wire.random.number()
    }

    /// The task must end soon after the connection does.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(task, &self.runtime);
    }

    /// Call it with no lock held.
    pub fn emit(&self, event: Event) {
        if !self.over.is_cancelled() {
            (self.on_event)(event);
        }
    }

    pub fn is_opening(&self) -> bool {
        matches!(*self.phase.lock(), Phase::Opening)
    }

    /// Marks the connection as open. An earlier loss is returned here, and a later one is an event.
    pub fn finish_opening(&self) -> Result<(), Failure> {
        let mut phase = self.phase.lock();
        if let Phase::Over(cause) = &*phase {
            return Err(cause.clone());
        }
        *phase = Phase::Open;
        Ok(())
    }

    /// Ends the connection. The event is emitted before requests fail, so that a caller whose
    /// request fails already sees the new status.
    pub fn lose(&self, cause: Failure) {
        match self.enter_over(cause.clone()) {
            Some(Phase::Open) => self.emit(Event::Lost(cause)),
            Some(_) => {}
            None => return,
        }
        self.over.cancel();
    }

    fn enter_over(&self, cause: Failure) -> Option<Phase> {
        let mut phase = self.phase.lock();
        let is_first = !matches!(*phase, Phase::Over(_));
        is_first.then(|| std::mem::replace(&mut *phase, Phase::Over(cause)))
    }

    pub fn cause(&self) -> Failure {
        match &*self.phase.lock() {
            Phase::Over(cause) => cause.clone(),
            _ => closed(),
        }
    }

    /// Ends the connection, and waits for its tasks to clean up.
    pub async fn close(&self) {
        self.enter_over(closed());
        self.over.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn closed() -> Failure {
    Failure::new(Code::ConnectionLost, "the connection was closed")
}
