//! Counting a server's children, however far their connection got, so that a removal, a reconnect
//! and a shutdown can each wait until they are gone.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use mcpkeep_core::Result;
use mcpkeep_wire::{Child, Launch, Process, Spawner};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

#[derive(Debug)]
pub(super) struct CountingSpawner {
    pub spawner: Arc<dyn Spawner>,
    /// The server's own count, and the manager's.
    pub counts: [TaskTracker; 2],
}

struct Counted {
    process: Box<dyn Process>,
    tokens: Option<[TaskTrackerToken; 2]>,
}

#[async_trait]
impl Spawner for CountingSpawner {
    fn locate(&self, launch: &Launch) -> Result<PathBuf> {
        self.spawner.locate(launch)
    }

    async fn spawn(&self, launch: &Launch) -> Result<Child> {
        let tokens = Some(self.counts.each_ref().map(TaskTracker::token));
        let mut child = self.spawner.spawn(launch).await?;
        let process = child.process;
        child.process = Box::new(Counted { process, tokens });
        Ok(child)
    }
}

#[async_trait]
impl Process for Counted {
    async fn exited(&mut self) -> String {
        self.process.exited().await
    }

    async fn stop(&mut self) {
        self.process.stop().await;
        self.tokens = None;
    }
}
