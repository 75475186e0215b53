//! `mcpkeep list`

use mcpkeep::{Result, Status};
use serde::Serialize;

use crate::context::Context;
use crate::exit::Exit;
use crate::options::Patience;
use crate::output::spinner::spin;
use crate::output::status;

/// Connect to all servers, and show where each stands
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep list\n  mcpkeep list --no-connect --json")]
pub struct Args {
    #[command(flatten)]
    patience: Patience,
}

#[derive(Serialize)]
struct Document<'a> {
    servers: &'a [Status],
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let agent = context.agent().await?;
    let servers = match args.patience.wait() {
        Some(wait) => spin(&agent, "Connecting", agent.check_all(wait)).await?,
        None => agent.statuses().await?,
    };
    let document = Document { servers: &servers };
    if servers.is_empty() {
        context.output.confirm(
            &document,
            format!(
                "No servers yet. Add one with {}.",
                context.suggest("add NAME URL")
            ),
        );
    } else {
        context
            .output
            .data(&document, || status::overview(context, &servers));
    }
    Ok(Exit::Done)
}
