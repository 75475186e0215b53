//! `mcpkeep rename`

use mcpkeep::Result;
use mcpkeep::hint::Worded;

use crate::context::Context;

/// Give a server another name. It keeps its sign-in, switches and approvals
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep rename linear tracker")]
pub struct Args {
    /// The server's name
    name: String,
    /// Its new name
    new: String,
}

pub async fn run(Args { name, new }: Args, context: &Context) -> Result<()> {
    let output = &context.output;
    let status = context
        .agent()
        .await?
        .rename(&name, &new)
        .await?
        .worded(&output.reader);
    output.confirm(&status, format!("Renamed {name} to {}.", status.name));
    Ok(())
}
