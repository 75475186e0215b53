//! What every command is given.

use std::sync::OnceLock;

use mcpkeep::{Agent, Manager, ManagerBuilder, Result, Tenant};

use crate::args::Options;
use crate::hosts::install::ProgramCopy;
use crate::terminal::{Output, Signals};

/// The global options, the output, and the one manager, which is shut down however a command ends.
pub struct Context {
    pub options: Options,
    pub output: Output,
    pub signals: Signals,
    manager: OnceLock<Manager>,
}

impl Context {
    pub fn new(options: Options, output: Output, signals: Signals) -> Self {
        Self {
            options,
            output,
            signals,
            manager: OnceLock::new(),
        }
    }

    /// Opens the manager from an adjusted [`Options::builder`], before anything else asks for it.
    pub async fn open(&self, builder: ManagerBuilder) -> Result<&Manager> {
        if let Err(error) = ProgramCopy::upgrade(&self.options) {
            (self.output).warn(format!("your hosts still start an older mcpkeep: {error}"));
        }
        let manager = builder.build().await?;
        Ok(self.manager.get_or_init(|| manager))
    }

    pub async fn manager(&self) -> Result<&Manager> {
        match self.manager.get() {
            Some(manager) => Ok(manager),
            None => self.open(self.options.builder()?).await,
        }
    }

    pub async fn tenant(&self) -> Result<Tenant> {
        self.manager().await?.tenant(&self.options.tenant)
    }

    pub async fn agent(&self) -> Result<Agent> {
        self.tenant().await?.agent(&self.options.agent)
    }

    /// The agent, for a command that only looks, and so starts no second copy of a local server.
    pub async fn agent_to_inspect(&self) -> Result<Agent> {
        self.open(self.options.builder()?.defer_to_running_servers(true))
            .await?;
        self.agent().await
    }

    pub async fn shutdown(&self) {
        if let Some(manager) = self.manager.get() {
            manager.shutdown().await;
        }
    }
}
