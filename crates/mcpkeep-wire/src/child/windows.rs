//! A server and all that it starts, as a job object.
//!
//! Windows ends the job when our handle to it closes, which it does however we die.

use std::io;

use async_trait::async_trait;
use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;
use tokio::time::timeout;

use super::GRACE;
use crate::Process;

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub(super) struct Tree(Box<dyn ChildWrapper>);

impl Tree {
    pub(super) fn start(command: Command) -> io::Result<Self> {
        let flags = CreationFlags(CREATE_NO_WINDOW);
        let mut command = CommandWrap::from(command);
        command.wrap(flags).wrap(KillOnDrop).wrap(JobObject);
        command.spawn().map(Self)
    }

    pub(super) fn root(&mut self) -> &mut dyn ChildWrapper {
        &mut *self.0
    }
}

#[async_trait]
impl Process for Tree {
    async fn exited(&mut self) -> String {
        // The wrapper itself would wait for the whole job.
        let status = self.0.inner_mut().wait().await;
        match status.ok().and_then(|status| status.code()) {
            Some(code) => format!("exit status {code}"),
            None => "an unknown status".to_owned(),
        }
    }

    /// Windows has no gentle signal for a process without a console.
    async fn stop(&mut self) {
        let _ = timeout(GRACE, self.exited()).await;
        let _ = self.0.start_kill();
        let _ = timeout(GRACE, self.0.wait()).await;
    }
}
