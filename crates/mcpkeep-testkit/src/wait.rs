//! Waiting for a condition.

use std::time::{Duration, Instant};

/// Real time, so that neither a loaded machine nor a paused tokio clock ends a wait early.
const TIMEOUT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(10);

/// Runs `probe` until it gives a value, and panics, naming `what`, if it never does.
///
/// Under a paused tokio clock, time passes while this waits.
pub async fn eventually<T, F>(what: &str, mut probe: impl FnMut() -> F) -> T
where
    F: Future<Output = Option<T>>,
{
    let began = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        tokio::time::sleep(POLL).await;
    }
}

/// [`eventually`] for a plain condition.
pub async fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || std::future::ready(holds().then_some(()))).await;
}
