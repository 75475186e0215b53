//! `mcpkeep remove`

use mcpkeep::Result;
use mcpkeep::hint::Worded;

use crate::context::Context;
use crate::terminal::spin;

/// Remove a server, and revoke its sign-in unless another server shares it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep remove linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent().await?, &context.output);
    let removed = spin(&agent, &format!("Removing {name}"), agent.remove(&name)).await?;
    let removed = removed.worded(&output.reader);
    output.confirm(&removed, format!("Removed {}.", removed.name));
    if let Some(warning) = &removed.warning {
        output.warn(warning);
    }
    if let Some(error) = removed.cleanup_pending {
        let error = error.context("its sign-in is not revoked yet");
        output.warn_of(&error.with_hint("nothing can use it, and any running mcpkeep tries again"));
    }
    Ok(())
}
