//! The options that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use mcpkeep::{Actor, DEFAULT_NAME, Manager, ManagerBuilder, Result, Secret, Via};

use super::operator::OperatorOptions;
use super::values::{boolean, is_name, seconds};
use crate::error::invalid;
use crate::terminal::TerminalReader;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options", next_display_order = 100)]
pub struct Options {
    /// Print one JSON document on stdout, for errors too
    #[arg(long, global = true, env = "MCPKEEP_JSON", value_parser = boolean)]
    pub json: bool,
    /// Whose sign-ins to use
    #[arg(long, global = true, value_name = "NAME", env = "MCPKEEP_TENANT", default_value = DEFAULT_NAME)]
    pub tenant: String,
    /// Which set of servers to use
    #[arg(long, global = true, value_name = "NAME", env = "MCPKEEP_AGENT", default_value = DEFAULT_NAME)]
    pub agent: String,
    /// The folder of the store and its key
    #[arg(long, global = true, value_name = "DIR", env = "MCPKEEP_HOME")]
    pub home: Option<PathBuf>,
    /// A store elsewhere, as sqlite:PATH or postgres://USER@HOST/DATABASE
    #[arg(long, global = true, value_name = "URL")]
    #[arg(env = "MCPKEEP_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
    #[command(flatten)]
    pub operator: OperatorOptions,
}

impl Options {
    pub fn reader(&self) -> TerminalReader {
        let has_public_url = self.operator.public_url().is_some();
        TerminalReader::new(&self.tenant, &self.agent, has_public_url)
    }

    /// A builder with these options applied. It does not listen for OAuth callbacks, since most
    /// commands exit at once.
    pub fn builder(&self) -> Result<ManagerBuilder> {
        let mut builder = Manager::builder().answer_callbacks(false).acting_as(user());
        if let Ok(program) = std::env::current_exe() {
            builder = builder.broker_command([program.into_os_string(), "broker".into()]);
        }
        if let Some(home) = &self.home {
            builder = builder.home(home);
        }
        if let Some(url) = &self.database_url {
            builder = builder.database_url(url);
        }
        self.operator.apply(builder)
    }
}

/// Whoever runs this command. The name is only a label, since anyone can set these variables.
pub fn user() -> Actor {
    let variables = ["SUDO_USER", "USER", "LOGNAME", "USERNAME"].into_iter();
    let mut names = variables.filter_map(|variable| std::env::var(variable).ok());
    let name = names.find(|name| !name.is_empty());
    Actor::new(Via::Cli, name.map(|name| mcpkeep::text::excerpt(&name, 64)))
}

/// How long `list`, `status` and `tools` wait for connections.
#[derive(clap::Args)]
pub struct WaitArgs {
    /// How long to wait for connections
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = seconds)]
    wait: Duration,
    /// Connect nothing, and show only what is stored
    #[arg(long, conflicts_with = "wait")]
    no_connect: bool,
}

impl WaitArgs {
    /// `None` if nothing is to be connected.
    pub fn wait(&self) -> Option<Duration> {
        (!self.no_connect).then_some(self.wait)
    }
}

/// The value of the variable that `option` names.
pub fn secret_in_variable(option: &str, variable: &str) -> Result<Secret> {
    let is_name = is_name(variable);
    // A long word that is not in capitals may be the secret itself, so it is not shown.
    let is_plainly_name =
        is_name && (variable.len() < 20 || !variable.contains(char::is_lowercase));
    let error = match is_name.then(|| std::env::var(variable).ok()).flatten() {
        Some(value) if !value.trim().is_empty() => return Ok(value.trim().into()),
        _ if is_plainly_name => invalid(
            format!("the variable {variable} is not set"),
            format!("export {variable}, which {option} reads"),
        ),
        _ => invalid(
            format!("{option} names no variable that is set"),
            "give the variable's name, not its value",
        ),
    };
    Err(error)
}
