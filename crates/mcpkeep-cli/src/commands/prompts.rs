//! `mcpkeep prompts`

use mcpkeep::{ListKind, Result};

use crate::args::WaitArgs;
use crate::context::Context;
use crate::listing;
use crate::terminal::prompts;

/// List the prompts of all servers or of one, with their arguments
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep prompts\n  mcpkeep prompts github --json")]
pub struct Args {
    /// The server's name
    name: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent_to_inspect().await?, &context.output);
    let statuses = listing::connect(&agent, args.name.as_deref(), &args.wait).await?;
    let found = listing::entries(&agent, &statuses, ListKind::Prompts).await?;
    let found_nothing = args.name.is_some() && found.is_empty();
    listing::report_gaps((&agent, output), &statuses, "prompts", found_nothing).await?;
    output.list("prompts", &found, "No prompts.", prompts::overview);
    Ok(())
}
