//! Requests to stop. The first ends the command gracefully, and a second ends it at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

/// How we were asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl-C, which cancels the work.
    Interrupt,
    /// SIGTERM or SIGHUP, after which another process may carry the work on.
    Terminate,
}

type Received = [Option<Signal>; 2];

/// The first two signals that this process gets.
pub struct Signals {
    received: watch::Receiver<Received>,
    claimed: AtomicBool,
}

impl Signals {
    pub fn listen(ends_on_hangup: bool) -> io::Result<Self> {
        let mut hangup = Box::pin(hangup(ends_on_hangup)?);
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
                    // A terminal that closes may send it twice, which is still one request.
                    () = &mut hangup, if nth == 0 => Signal::Terminate,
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

#[cfg(unix)]
fn hangup(is_wanted: bool) -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let hangups = (is_wanted && !ignores_hangups()).then(|| signal(SignalKind::hangup()));
    let hangups = hangups.transpose()?;
    Ok(async {
        match hangups {
            Some(mut hangups) => drop(hangups.recv().await),
            None => std::future::pending().await,
        }
    })
}

#[cfg(not(unix))]
fn hangup(_: bool) -> io::Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}

/// As under `nohup`, which a handler of ours would undo.
#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe call reads a signal's action")]
fn ignores_hangups() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

async fn nth(mut received: watch::Receiver<Received>, nth: usize) -> Signal {
    let signal = received.wait_for(|received| received[nth].is_some()).await;
    signal
        .ok()
        .and_then(|received| received[nth])
        .unwrap_or(Signal::Terminate)
}
