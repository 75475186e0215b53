//! A runtime that runs only when it is told to. Dropping it is `kill -9`.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;
use tokio::time::{Instant, advance};

pub struct Machine {
    runtime: Runtime,
    idle: Arc<Notify>,
    /// Time that has passed, and that its timers have not heard of yet.
    lag: Duration,
}

impl Machine {
    pub fn new() -> Self {
        let idle = Arc::new(Notify::new());
        let signal = idle.clone();
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .on_thread_park(move || signal.notify_waiters())
            .build()
            .unwrap();
        let lag = Duration::ZERO;
        Self { runtime, idle, lag }
    }

    pub fn handle(&self) -> &Handle {
        self.runtime.handle()
    }

    pub fn pass(&mut self, time: Duration) {
        self.lag += time;
    }

    pub fn has_work(&self) -> bool {
        !self.lag.is_zero() || self.runtime.metrics().global_queue_depth() > 0
    }

    /// Runs until every task waits for a timer or for another machine.
    pub fn run(&mut self) {
        let lag = std::mem::take(&mut self.lag);
        self.runtime.block_on(async {
            let due = Instant::now() + lag;
            if !lag.is_zero() {
                advance(lag).await;
            }
            self.idle.notified().await;
            assert_eq!(Instant::now(), due, "tokio moved the clock by itself");
        });
    }

    /// For setting up, with work that waits for nothing.
    pub fn finish<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}
