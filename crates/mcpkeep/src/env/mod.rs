//! The world outside a manager: its clock, randomness, network, tasks and shutdown.
//!
//! Everything else gets these from an [`Env`], so a whole manager can run in memory on a paused clock.

mod deadline;
mod fair_limit;
pub(crate) mod secret_sources;

use mcpkeep_core::{Code, Error, Timestamp, until};
use mcpkeep_wire::Wire;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::deadline::Deadline;
pub(crate) use self::fair_limit::{FairLimit, Permit, Places};

/// The tenant and the agent that are meant when none is named.
pub const DEFAULT_NAME: &str = "default";

pub(crate) struct Env {
    /// The HTTP client, spawner, clock and randomness.
    pub wire: Wire,
    pub process_id: String,
    /// Cancelled when the manager shuts down.
    pub closing: CancellationToken,
    /// Work that shutdown waits for, such as a refresh or stopping a child.
    pub tasks: TaskTracker,
    pub clock_jumped: Notify,
    runtime: Handle,
}

impl Env {
    pub fn new(wire: Wire) -> Self {
        Self {
            process_id: format!("{}-{:.12}", std::process::id(), wire.random.id()),
            closing: wire.closing.clone(),
            wire,
            tasks: TaskTracker::new(),
            clock_jumped: Notify::new(),
            runtime: Handle::current(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.wire.clock.now()
    }

    pub fn random_number(&self) -> u64 {
        self.wire.random.number()
    }

    pub fn random_id(&self) -> String {
        self.wire.random.id()
    }

    /// Runs work to its end, even if the caller is cancelled. Shutdown waits for it. This can be
    /// called from a destructor, outside the runtime.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tasks.spawn_on(work, &self.runtime)
    }

    /// Runs work until it ends or the manager shuts down.
    pub fn spawn_until_closed<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.spawn(self.closing.clone().run_until_cancelled_owned(work))
    }

    /// Waits until the wall clock reaches `deadline`, even if that clock jumps meanwhile.
    pub async fn sleep_until(&self, deadline: Timestamp) {
        loop {
            let jumped = self.clock_jumped.notified();
            let wait = until(self.now(), deadline);
            if wait.is_zero() {
                return;
            }
            let _ = tokio::time::timeout(wait, jumped).await;
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::new(Code::Closed, "the manager has shut down")
}
