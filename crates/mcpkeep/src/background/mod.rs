//! The loops that run for as long as a manager does. Any process does any tenant's due work, so none
//! of it depends on the process that began it.

mod due_accounts;
mod feed;
mod idle;
mod prune;
mod unused_agents;

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::lifecycle::Event;
use tokio::time::{Instant, sleep};

use crate::agents::Agents;

const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// More than any delay in scheduling explains.
const CLOCK_JUMP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(crate) struct IdleSettings {
    pub idle_after: Option<Duration>,
    pub delete_after: Option<Duration>,
}

pub(crate) fn start(agents: &Arc<Agents>, settings: IdleSettings) {
    let (db, accounts) = (&agents.services.db, &agents.services.accounts);
    db.env.spawn_until_closed(feed::follow(agents.clone()));
    db.env
        .spawn_until_closed(due_accounts::run(db.clone(), accounts.clone()));
    db.env.spawn_until_closed(watch_clock(agents.clone()));
    db.env.spawn_until_closed(prune::run(agents.clone()));
    db.env
        .spawn_until_closed(idle::sweep(agents.clone(), settings));
    if let Some(unused_for) = settings.delete_after {
        db.env
            .spawn_until_closed(unused_agents::delete(agents.clone(), unused_for));
    }
    db.env.spawn_until_closed(accounts.listener.clone().run());
}

/// Notices that the machine has slept. Some systems stop the monotonic clock during sleep and some
/// do not, so both clocks are looked at.
async fn watch_clock(agents: Arc<Agents>) {
    let env = &agents.services.db.env;
    loop {
        let (monotonic, wall) = (Instant::now(), env.now());
        sleep(CLOCK_CHECK_INTERVAL).await;
        let elapsed = env.now().duration_since(wall).unsigned_abs();
        if elapsed.max(monotonic.elapsed()) < CLOCK_CHECK_INTERVAL + CLOCK_JUMP {
            continue;
        }
        tracing::info!("the clock jumped, so tokens and connections are checked");
        env.wire.http.forget_connections();
        env.clock_jumped.notify_waiters();
        for agent in agents.all_in_memory() {
            agent
                .in_memory()
                .iter()
                .for_each(|server| server.step(Event::ClockJumped));
        }
    }
}
