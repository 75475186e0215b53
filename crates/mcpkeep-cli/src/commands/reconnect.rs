//! `mcpkeep reconnect`

use mcpkeep::{Code, Result};

use crate::context::Context;
use crate::terminal::{spin, status};

/// Make a new connection to a server, in every process that uses it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep reconnect linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<()> {
    let agent = context.agent().await?;
    let doing = format!("Reconnecting to {name}");
    let status = match spin(&agent, &doing, agent.reconnect(&name)).await {
        // The status says so, and what to do about it.
        Err(error) if error.code() == Code::Disabled => agent.status(&name).await?,
        status => status?,
    };
    status::show(&context.output, status);
    Ok(())
}
