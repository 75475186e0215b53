//! `mcpkeep logout`

use mcpkeep::Result;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::spinner::spin;

/// Revoke and forget a server's sign-in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep logout linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<Exit> {
    let agent = context.agent().await?;
    let status = spin(
        &agent,
        &format!("Signing out of {name}"),
        agent.logout(&name),
    )
    .await?;
    context
        .output
        .confirm(&status, format!("Signed out of {}.", status.name));
    Ok(Exit::Done)
}
