//! `mcpkeep tools`

use mcpkeep::{ListKind, Result};

use crate::args::WaitArgs;
use crate::context::Context;
use crate::listing;
use crate::terminal::tools;

const MAX_MATCHES: usize = 10;

/// List the tools of all servers, or those of one with their arguments
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep tools\n  mcpkeep tools linear --search 'create issue'"
)]
pub struct Args {
    /// The server's name
    name: Option<String>,
    /// Show the tools that best match these words, best first
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent_to_inspect().await?, &context.output);
    let statuses = listing::connect(&agent, args.name.as_deref(), &args.wait).await?;
    let mut found = match &args.name {
        Some(name) => agent.offer(name).await?.entries(ListKind::Tools).to_vec(),
        None => agent.tools().await?,
    };
    let found_nothing = args.name.is_some() && found.is_empty();
    listing::report_gaps((&agent, output), &statuses, "tools", found_nothing).await?;
    if let Some(search) = &args.search {
        let mut ranked = agent.search_tools(search, usize::MAX).await?;
        ranked.retain(|tool| statuses.iter().any(|status| status.name == *tool.server()));
        ranked.truncate(MAX_MATCHES);
        found = ranked;
    }
    let if_empty = args.search.map_or("No tools.", |_| "No tool matches.");
    output.list("tools", &found, if_empty, |all| match args.name {
        Some(_) => tools::in_full(all),
        None => tools::overview(all),
    });
    Ok(())
}
