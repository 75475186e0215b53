//! Showing a person at a terminal that we are waiting, and for what.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mcpkeep::text::excerpt;
use mcpkeep::{Agent, State};
use tokio::sync::Notify;
use tokio::time::sleep;

/// Work that ends sooner shows no spinner.
const DELAY: Duration = Duration::from_millis(200);
const FRAME: Duration = Duration::from_millis(80);

static STOP: Notify = Notify::const_new();

/// Ends the spinner of the work that calls this, so that a question can have the screen.
pub async fn stop() {
    STOP.notify_waiters();
    tokio::task::yield_now().await;
}

/// Awaits `work`. Meanwhile it shows `doing`, or what a server that is starting last printed.
pub async fn spin<T>(agent: &Agent, doing: &str, work: impl Future<Output = T>) -> T {
    spin_changing(agent, || doing.to_owned(), work).await
}

/// [`spin`] for work whose description changes.
pub async fn spin_changing<T>(
    agent: &Agent,
    doing: impl Fn() -> String,
    work: impl Future<Output = T>,
) -> T {
    if !console::user_attended_stderr() {
        return work.await;
    }
    let turning = async {
        sleep(DELAY).await;
        let spinner = spinner();
        loop {
            let message = progress(agent).await.unwrap_or_else(&doing);
            spinner.set_message(excerpt(&message, 300));
            spinner.tick();
            sleep(FRAME).await;
        }
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        () = STOP.notified() => {}
        outcome = &mut work => return outcome,
        never = turning => return never,
    }
    work.await
}

/// [`spin`] for work that connects to the server `name`.
pub async fn connecting<T>(agent: &Agent, name: &str, work: impl Future<Output = T>) -> T {
    spin(agent, &format!("Connecting to {name}"), work).await
}

/// A spinner whose message the caller keeps up to date. Only a terminal shows it, until dropped.
pub fn counter(doing: &'static str) -> ProgressBar {
    let spinner = spinner().with_message(doing);
    spinner.enable_steady_tick(FRAME);
    spinner
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    ProgressBar::new_spinner()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

async fn progress(agent: &Agent) -> Option<String> {
    let statuses = agent.statuses().await.ok()?;
    let mut starting = statuses
        .into_iter()
        .filter(|status| status.state == State::Connecting);
    starting.find_map(|status| Some(format!("Starting {}: {}", status.name, status.progress?)))
}
