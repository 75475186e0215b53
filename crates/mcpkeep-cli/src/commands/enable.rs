//! `mcpkeep enable`

use mcpkeep::Result;

use crate::context::Context;
use crate::terminal::{connecting, status};

/// Switch a server on, and connect
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep enable linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<()> {
    let agent = context.agent().await?;
    let status = connecting(&agent, &name, agent.enable(&name)).await?;
    status::show(&context.output, status);
    Ok(())
}
