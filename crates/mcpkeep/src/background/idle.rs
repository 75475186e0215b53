//! Closing the connections of agents that are not used, and dropping those agents from memory.

use std::sync::Arc;
use std::time::Duration;

use super::{IdleSettings, unused_agents};
use crate::agents::{Agents, usage};

const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn sweep(agents: Arc<Agents>, settings: IdleSettings) {
    let intervals = [
        settings.idle_after.map(|idle_after| idle_after / 4),
        settings.delete_after.map(unused_agents::precision),
    ];
    let interval = intervals
        .into_iter()
        .flatten()
        .fold(MAX_SWEEP_INTERVAL, Duration::min);
    loop {
        tokio::time::sleep(interval).await;
        for agent in agents.all_in_memory() {
            let context = &agent.context;
            if context.host.is_listening()
                || agent.in_memory().iter().any(|server| server.is_busy())
            {
                context.activity.mark_wanted();
            }
            let idle_time = context.activity.take_idle_time();
            if settings.idle_after.is_some_and(|limit| idle_time >= limit) {
                agent.go_idle();
            }
        }
        usage::record_all(&agents).await;
        agents.unload_unused();
    }
}
