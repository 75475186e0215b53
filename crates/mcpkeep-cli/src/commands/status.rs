//! `mcpkeep status`

use mcpkeep::Result;

use crate::context::Context;
use crate::exit::Exit;
use crate::options::Patience;
use crate::output::spinner::spin;
use crate::output::status;

/// Connect to one server, and show where it stands
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep status linear\n  mcpkeep status files --wait 120 --json"
)]
pub struct Args {
    /// The server's name
    name: String,
    #[command(flatten)]
    patience: Patience,
}

pub async fn run(Args { name, patience }: Args, context: &Context) -> Result<Exit> {
    let agent = context.agent().await?;
    let status = match patience.wait() {
        Some(wait) => {
            spin(
                &agent,
                &format!("Connecting to {name}"),
                agent.check(&name, wait),
            )
            .await?
        }
        None => agent.status(&name).await?,
    };
    status::show(context, status);
    Ok(Exit::Done)
}
