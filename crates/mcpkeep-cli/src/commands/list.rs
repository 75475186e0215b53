//! `mcpkeep list`

use mcpkeep::Result;
use mcpkeep::hint::Worded;

use crate::args::WaitArgs;
use crate::context::Context;
use crate::terminal::{spin, status};

/// Connect to all servers, and show where each stands
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep list\n  mcpkeep list --no-connect --json")]
pub struct Args {
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let agent = context.agent_to_inspect().await?;
    let servers = match args.wait.wait() {
        Some(wait) => spin(&agent, "Connecting", agent.check_all(wait)).await?,
        None => agent.statuses().await?,
    };
    let output = &context.output;
    let if_empty = format!(
        "No servers yet. Add one with {}.",
        output.suggest("add NAME URL")
    );
    let servers = servers.worded(&output.reader);
    output.list("servers", &servers, &if_empty, |all| {
        status::overview(output, all)
    });
    Ok(())
}
