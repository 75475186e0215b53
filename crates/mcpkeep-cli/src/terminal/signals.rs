//! Requests to stop. The first ends the command gracefully, and a second ends it at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

/// How we were asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl-C, which cancels the work.
    Interrupt,
    /// SIGTERM, after which another process may carry the work on.
    Terminate,
}

type Received = [Option<Signal>; 2];

/// The first two signals that this process gets.
pub struct Signals {
    received: watch::Receiver<Received>,
    claimed: AtomicBool,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let (mut interrupt, mut terminate) = {
            use tokio::signal::unix::{SignalKind, signal};
            (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            )
        };
        #[cfg(windows)]
        let (mut interrupt, mut terminate) = (
            tokio::signal::windows::ctrl_c()?,
            tokio::signal::windows::ctrl_close()?,
        );
        let (sender, received) = watch::channel(Received::default());
        tokio::spawn(async move {
            for nth in 0..2 {
                let signal = tokio::select! {
                    _ = interrupt.recv() => Signal::Interrupt,
                    _ = terminate.recv() => Signal::Terminate,
                };
                sender.send_modify(|received| received[nth] = Some(signal));
            }
        });
        Ok(Self {
            received,
            claimed: AtomicBool::new(false),
        })
    }

    /// Waits for the first signal, and makes it the command's job to end on it. A command that
    /// never calls this is simply dropped.
    pub fn claim(&self) -> impl Future<Output = Signal> + Send + use<> {
        self.claimed.store(true, Ordering::Relaxed);
        nth(self.received.clone(), 0)
    }

    /// Waits for a signal that the command will not deal with.
    pub async fn unclaimed(&self) -> Signal {
        let first = nth(self.received.clone(), 0).await;
        if self.claimed.load(Ordering::Relaxed) {
            self.second().await
        } else {
            first
        }
    }

    pub async fn second(&self) -> Signal {
        nth(self.received.clone(), 1).await
    }
}

async fn nth(mut received: watch::Receiver<Received>, nth: usize) -> Signal {
    let signal = received.wait_for(|received| received[nth].is_some()).await;
    signal
        .ok()
        .and_then(|received| received[nth])
        .unwrap_or(Signal::Terminate)
}
