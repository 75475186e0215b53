//! The options that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use mcpkeep::{Code, DEFAULT_NAME, Error, IpNet, Secret};

use crate::logging::LogFormat;
use crate::service_options::ServiceOptions;
use crate::values::{boolean, range, seconds};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options", next_display_order = 100)]
pub struct Options {
    /// Print one JSON document on stdout, for errors too
    #[arg(long, global = true, env = "MCPKEEP_JSON", value_parser = boolean)]
    pub json: bool,
    /// How to write to stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "MCPKEEP_LOG_FORMAT",
        default_value = "text"
    )]
    pub log_format: LogFormat,
    /// The folder of the store and its key
    #[arg(long, global = true, value_name = "DIR", env = "MCPKEEP_HOME")]
    pub home: Option<PathBuf>,
    /// A store elsewhere, as sqlite:PATH or postgres://USER@HOST/DATABASE
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "MCPKEEP_DATABASE_URL",
        hide_env_values = true
    )]
    pub database_url: Option<String>,
    /// Whose sign-ins to use
    #[arg(long, global = true, value_name = "NAME", env = "MCPKEEP_TENANT", default_value = DEFAULT_NAME)]
    pub tenant: String,
    /// Which set of servers to use
    #[arg(long, global = true, value_name = "NAME", env = "MCPKEEP_AGENT", default_value = DEFAULT_NAME)]
    pub agent: String,
    /// How long a new sign-in link lives [default: 600]
    #[arg(long, global = true, value_name = "SECONDS", env = "MCPKEEP_SIGN_IN_TTL", value_parser = seconds)]
    pub sign_in_ttl: Option<Duration>,
    /// The largest message that a server may send [default: 33554432]
    #[arg(
        long,
        global = true,
        value_name = "BYTES",
        env = "MCPKEEP_MAX_MESSAGE_BYTES"
    )]
    pub max_message_bytes: Option<usize>,
    /// Also trust the certificates in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "MCPKEEP_CA_FILE")]
    pub ca_file: Option<PathBuf>,
    /// Keep a new store's key in the operating system's keychain
    #[arg(long, global = true, env = "MCPKEEP_KEYCHAIN", value_parser = boolean)]
    pub keychain: bool,
    /// Let servers from the API or the page run commands
    #[arg(long, global = true, env = "MCPKEEP_ALLOW_COMMANDS", value_parser = boolean)]
    pub allow_commands: bool,
    /// Let servers from the API, the page or a registry reach this private range (repeatable)
    #[arg(long, global = true, value_name = "CIDR", env = "MCPKEEP_ALLOW_PRIVATE", value_delimiter = ',', value_parser = range)]
    pub allow_private: Vec<IpNet>,
    #[command(flatten)]
    pub service: ServiceOptions,
}

/// How long a command that only looks waits for connections.
#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait for connections
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = seconds)]
    wait: Duration,
    /// Connect nothing, and show only what is stored
    #[arg(long, conflicts_with = "wait")]
    no_connect: bool,
}

impl Patience {
    /// `None` if nothing is to be connected.
    pub fn wait(&self) -> Option<Duration> {
        (!self.no_connect).then_some(self.wait)
    }
}

/// The value of the variable that `option` names.
pub fn secret_in_variable(option: &str, variable: &str) -> mcpkeep::Result<Secret> {
    let is_name = variable.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && variable
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_');
    // What is both long and not in capitals is more likely the secret itself, so it is not shown.
    let is_plainly_name =
        is_name && (variable.len() < 20 || !variable.contains(char::is_lowercase));
    let error = match is_name.then(|| std::env::var(variable).ok()).flatten() {
        Some(value) if !value.trim().is_empty() => return Ok(value.trim().into()),
        _ if is_plainly_name => Error::new(
            Code::InvalidInput,
            format!("the variable {variable} is not set"),
        )
        .with_hint(format!("export {variable}, which {option} reads")),
        _ => Error::new(
            Code::InvalidInput,
            format!("{option} names no variable that is set"),
        )
        .with_hint("give the variable's name, not its value"),
    };
    Err(error)
}
