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
    let was_signed_in = !matches!(agent.status(&name).await, Ok(status) if !status.signed_in);
    let status = spin(
        &agent,
        &format!("Signing out of {name}"),
        agent.logout(&name),
    )
    .await?;
    let words = match was_signed_in {
        true => format!("Signed out of {}.", status.name),
        false => format!("{} was not signed in.", status.name),
    };
    context.output.confirm(&status, words);
    Ok(Exit::Done)
}
