//! `mcpkeep enable`

use mcpkeep::Result;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::spinner::spin;
use crate::output::status;

/// Switch a server on, and connect
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep enable linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<Exit> {
    let agent = context.agent().await?;
    let status = spin(
        &agent,
        &format!("Connecting to {name}"),
        agent.enable(&name),
    )
    .await?;
    status::show(context, status);
    Ok(Exit::Done)
}
