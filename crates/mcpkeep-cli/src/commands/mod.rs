//! The commands, one to a file.

use mcpkeep::Result;

use crate::context::Context;
use crate::exit::Exit;

mod add;
mod apply;
mod approve;
mod call;
mod catalog;
mod completions;
mod disable;
mod doctor;
mod enable;
mod events;
mod export;
mod import;
mod install;
mod key;
mod list;
mod login;
mod logout;
mod man;
mod migrate;
mod open;
mod reconnect;
mod rekey;
mod remove;
mod search;
mod serve;
mod status;
mod stdio;
mod tenant;
mod tools;
mod uninstall;

/// In the order that the help lists them. Each takes its description from its `Args`.
#[derive(clap::Subcommand)]
pub enum Command {
    Add(Box<add::Args>),
    Login(login::Args),
    Logout(logout::Args),
    #[command(alias = "ls")]
    List(list::Args),
    Status(status::Args),
    Tools(tools::Args),
    Call(call::Args),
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
    Tenant(tenant::Args),
    Rekey(rekey::Args),
    Migrate(migrate::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Add(args) => add::run(*args, context).await,
            Self::Login(args) => login::run(args, context).await,
            Self::Logout(args) => logout::run(args, context).await,
            Self::List(args) => list::run(args, context).await,
            Self::Status(args) => status::run(args, context).await,
            Self::Tools(args) => tools::run(args, context).await,
            Self::Call(args) => call::run(args, context).await,
            Self::Enable(args) => enable::run(args, context).await,
            Self::Disable(args) => disable::run(args, context).await,
            Self::Reconnect(args) => reconnect::run(args, context).await,
            Self::Remove(args) => remove::run(args, context).await,
            Self::Approve(args) => approve::run(args, context).await,
            Self::Import(args) => import::run(args, context).await,
            Self::Install(args) => install::run(args, context).await,
            Self::Uninstall(args) => uninstall::run(args, context),
            Self::Export(args) => export::run(args, context).await,
            Self::Apply(args) => apply::run(args, context).await,
            Self::Search(args) => search::run(args, context).await,
            Self::Catalog(args) => catalog::run(args, context).await,
            Self::Events(args) => events::run(args, context).await,
            Self::Doctor(args) => doctor::run(args, context).await,
            Self::Stdio(args) => stdio::run(args, context).await,
            Self::Serve(args) => serve::run(*args, context).await,
            Self::Open(args) => open::run(args, context).await,
            Self::Key(args) => key::run(args, context).await,
            Self::Tenant(args) => tenant::run(args, context).await,
            Self::Rekey(args) => rekey::run(args, context).await,
            Self::Migrate(args) => migrate::run(args, context).await,
            Self::Completions(args) => completions::run(args, context).await,
            Self::Man(args) => man::run(args, context),
        }
    }
}
