//! `mcpkeep disable`

use mcpkeep::Result;

use crate::context::Context;
use crate::terminal::spin;

/// Switch a server off, keeping its sign-in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep disable linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<()> {
    let agent = context.agent().await?;
    let status = spin(&agent, &format!("Stopping {name}"), agent.disable(&name)).await?;
    context
        .output
        .confirm(&status, format!("Disabled {}.", status.name));
    Ok(())
}
