//! What every command is given.

use std::sync::OnceLock;

use mcpkeep::{
    Agent, Code, DEFAULT_NAME, Error, KeyPlace, Manager, ManagerBuilder, Result, Tenant,
};

use crate::options::Options;
use crate::output::Output;
use crate::signals::Signals;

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

    /// A builder with the global options applied. It answers no callbacks, which suits a command
    /// that exits at once.
    pub fn builder(&self) -> Result<ManagerBuilder> {
        let options = &self.options;
        let mut builder = Manager::builder()
            .answer_callbacks(false)
            .allow_commands(options.allow_commands);
        for range in &options.allow_private {
            builder = builder.allow_private(*range);
        }
        if let Some(home) = &options.home {
            builder = builder.home(home);
        }
        if let Some(url) = &options.database_url {
            builder = builder.database_url(url);
        }
        if let Some(ttl) = options.sign_in_ttl {
            builder = builder.sign_in_ttl(ttl);
        }
        if let Some(bytes) = options.max_message_bytes {
            builder = builder.max_message_bytes(bytes);
        }
        if let Some(path) = &options.ca_file {
            builder = builder.root_certificates(std::fs::read(path).map_err(|error| {
                Error::new(
                    Code::InvalidInput,
                    format!("cannot read {}: {error}", path.display()),
                )
                .with_hint("--ca-file and MCPKEEP_CA_FILE name a file of PEM certificates")
            })?);
        }
        if options.keychain {
            builder = builder.master_key(KeyPlace::Keychain);
        }
        options.service.apply(builder)
    }

    /// Opens the manager from an adjusted [`Context::builder`], before anything else asks for it.
    pub async fn open(&self, builder: ManagerBuilder) -> Result<&Manager> {
        let manager = builder.build().await?;
        Ok(self.manager.get_or_init(|| manager))
    }

    pub async fn manager(&self) -> Result<&Manager> {
        match self.manager.get() {
            Some(manager) => Ok(manager),
            None => self.open(self.builder()?).await,
        }
    }

    pub async fn tenant(&self) -> Result<Tenant> {
        self.manager().await?.tenant(&self.options.tenant)
    }

    pub async fn agent(&self) -> Result<Agent> {
        self.tenant().await?.agent(&self.options.agent)
    }

    /// A command to suggest, in backticks, with what it takes to reach this tenant's agent.
    pub fn suggest(&self, words: &str) -> String {
        let scopes = [
            ("--tenant", &self.options.tenant),
            ("--agent", &self.options.agent),
        ];
        let flags: String = scopes
            .iter()
            .filter(|(_, name)| *name != DEFAULT_NAME)
            .map(|(flag, name)| format!(" {flag} {}", shell_word(name)))
            .collect();
        format!("`mcpkeep {words}{flags}`")
    }

    pub async fn shutdown(&self) {
        if let Some(manager) = self.manager.get() {
            manager.shutdown().await;
        }
    }
}

fn shell_word(word: &str) -> String {
    match word.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_.@/:".contains(c)) {
        true => format!("'{}'", word.replace('\'', r"'\''")),
        false => word.to_owned(),
    }
}
