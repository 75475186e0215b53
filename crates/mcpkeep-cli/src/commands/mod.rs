//! The commands, one to a file. [`Cli`] is the whole command line, and [`Command::run`] runs it.

use clap::Args as _;
use mcpkeep::Result;

use crate::args::Options;
use crate::context::Context;
use crate::terminal::Exit;

mod add;
mod agent;
mod apply;
mod approvals;
mod approve;
mod broker;
mod call;
mod calls;
mod catalog;
mod completions;
mod disable;
mod doctor;
mod edit;
mod enable;
mod events;
mod export;
mod import;
mod install;
mod key;
mod list;
mod login;
mod logout;
mod logs;
mod man;
mod migrate;
mod open;
mod prompt;
mod prompts;
mod read;
mod reconnect;
mod rekey;
mod remove;
mod rename;
mod resources;
mod search;
mod serve;
mod show;
mod status;
mod stdio;
mod tenant;
mod tools;
mod uninstall;

/// Keeps an AI agent's MCP servers connected
#[derive(clap::Parser)]
#[command(
    name = "mcpkeep",
    bin_name = "mcpkeep",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  mcpkeep add linear https://mcp.linear.app/mcp
  mcpkeep list
  mcpkeep call linear list_issues limit=3

Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 sign-in needed, 4 server unavailable"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

impl Cli {
    /// The parser, for which an environment variable that is empty counts as unset.
    pub fn parser() -> clap::Command {
        without_empty_variables(<Self as clap::CommandFactory>::command())
    }

    /// A parser for `stdio` alone. Preparing every command takes milliseconds, which a host would
    /// wait for each of its servers.
    pub fn stdio_parser() -> clap::Command {
        let stdio = stdio::Args::augment_args(clap::Command::new("stdio"));
        let root = clap::Command::new("mcpkeep").subcommand_required(true);
        without_empty_variables(Options::augment_args(root).subcommand(stdio))
    }
}

fn without_empty_variables(command: clap::Command) -> clap::Command {
    command
        .mut_subcommands(without_empty_variables)
        .mut_args(|arg| match arg.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => arg.env(None),
            _ => arg,
        })
}

/// In the order that the help lists them. Each takes its description from its `Args`.
#[derive(clap::Subcommand)]
pub enum Command {
    Add(Box<add::Args>),
    Login(login::Args),
    Logout(logout::Args),
    #[command(alias = "ls")]
    List(list::Args),
    Status(status::Args),
    Show(show::Args),
    Logs(logs::Args),
    Tools(tools::Args),
    Call(call::Args),
    Calls(calls::Args),
    Approvals(approvals::Args),
    Prompts(prompts::Args),
    Prompt(prompt::Args),
    Resources(resources::Args),
    Read(read::Args),
    Edit(edit::Args),
    Rename(rename::Args),
    Enable(enable::Args),
    Disable(disable::Args),
    Reconnect(reconnect::Args),
    #[command(alias = "rm")]
    Remove(remove::Args),
    Approve(approve::Args),
    Import(import::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Export(export::Args),
    Apply(apply::Args),
    Search(search::Args),
    Catalog(catalog::Args),
    Events(events::Args),
    Doctor(doctor::Args),
    Stdio(stdio::Args),
    Serve(Box<serve::Args>),
    Open(open::Args),
    Key(key::Args),
    Agent(agent::Args),
    Tenant(tenant::Args),
    Rekey(rekey::Args),
    Migrate(migrate::Args),
    Completions(completions::Args),
    Man(man::Args),
    #[command(hide = true)]
    Broker(broker::Args),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Add(args) => return add::run(*args, context).await,
            Self::Login(args) => return login::run(args, context).await,
            Self::Logout(args) => logout::run(args, context).await?,
            Self::List(args) => list::run(args, context).await?,
            Self::Status(args) => status::run(args, context).await?,
            Self::Show(args) => show::run(args, context).await?,
            Self::Logs(args) => logs::run(args, context).await?,
            Self::Edit(args) => return edit::run(args, context).await,
            Self::Rename(args) => rename::run(args, context).await?,
            Self::Agent(args) => agent::run(args, context).await?,
            Self::Broker(args) => broker::run(args).await?,
            Self::Tools(args) => tools::run(args, context).await?,
            Self::Call(args) => return call::run(args, context).await,
            Self::Prompts(args) => prompts::run(args, context).await?,
            Self::Prompt(args) => prompt::run(args, context).await?,
            Self::Resources(args) => resources::run(args, context).await?,
            Self::Read(args) => read::run(args, context).await?,
            Self::Calls(args) => calls::run(args, context).await?,
            Self::Approvals(args) => approvals::run(args, context).await?,
            Self::Enable(args) => enable::run(args, context).await?,
            Self::Disable(args) => disable::run(args, context).await?,
            Self::Reconnect(args) => reconnect::run(args, context).await?,
            Self::Remove(args) => remove::run(args, context).await?,
            Self::Approve(args) => return approve::run(args, context).await,
            Self::Import(args) => return import::run(args, context).await,
            Self::Install(args) => install::run(args, context).await?,
            Self::Uninstall(args) => uninstall::run(args, context)?,
            Self::Export(args) => export::run(args, context).await?,
            Self::Apply(args) => return apply::run(args, context).await,
            Self::Search(args) => search::run(args, context).await?,
            Self::Catalog(args) => catalog::run(args, context).await?,
            Self::Events(args) => events::run(args, context).await?,
            Self::Doctor(args) => return doctor::run(args, context).await,
            Self::Stdio(args) => stdio::run(args, context).await?,
            Self::Serve(args) => serve::run(*args, context).await?,
            Self::Open(args) => open::run(args, context).await?,
            Self::Key(args) => key::run(args, context).await?,
            Self::Tenant(args) => tenant::run(args, context).await?,
            Self::Rekey(args) => rekey::run(args, context).await?,
            Self::Migrate(args) => migrate::run(args, context).await?,
            Self::Completions(args) => completions::run(args, context).await?,
            Self::Man(args) => man::run(args, context)?,
        }
        Ok(Exit::Done)
    }
}
