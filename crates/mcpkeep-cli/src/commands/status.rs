//! `mcpkeep status`

use mcpkeep::Result;

use crate::args::WaitArgs;
use crate::context::Context;
use crate::terminal::{connecting, status};

/// Connect to one server, and show where it stands
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep status linear\n  mcpkeep status files --wait 120 --json"
)]
pub struct Args {
    /// The server's name
    name: String,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(Args { name, wait }: Args, context: &Context) -> Result<()> {
    let agent = context.agent_to_inspect().await?;
    let status = match wait.wait() {
        Some(wait) => connecting(&agent, &name, agent.check(&name, wait)).await?,
        None => agent.status(&name).await?,
    };
    status::show(&context.output, status);
    Ok(())
}
