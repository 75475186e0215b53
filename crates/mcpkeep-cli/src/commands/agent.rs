//! `mcpkeep agent`

use mcpkeep::Result;
use mcpkeep::text::excerpt;

use crate::context::Context;

const PAGE: usize = 1000;

/// List the tenant's agents
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep agent list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each agent that has a server
    #[command(alias = "ls", after_help = "Example:\n  mcpkeep agent list --json")]
    List,
}

pub async fn run(
    Args {
        action: Action::List,
    }: Args,
    context: &Context,
) -> Result<()> {
    let (tenant, mut names) = (context.tenant().await?, Vec::new());
    loop {
        match tenant
            .agents(names.last().map(String::as_str), PAGE)
            .await?
        {
            page if page.is_empty() => break,
            page => names.extend(page),
        }
    }
    let if_empty = "No agents yet. One exists once it has a server.";
    context.output.list("agents", &names, if_empty, |names| {
        names.iter().map(|name| excerpt(name, 200) + "\n").collect()
    });
    Ok(())
}
