//! `mcpkeep approve`

use std::time::Duration;

use mcpkeep::{Code, Error, Result};

use crate::context::Context;
use crate::exit::Exit;
use crate::input;
use crate::output::spinner::spin;
use crate::output::status::require_ready;
use crate::output::{counted, difference};

const CONNECT_PATIENCE: Duration = Duration::from_secs(180);

/// Show how the tools of a server with --pin-tools have changed, and let them through
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep approve linear\n  mcpkeep approve linear --dry-run --json"
)]
pub struct Args {
    /// The server's name
    name: String,
    /// Approve without asking
    #[arg(short, long)]
    yes: bool,
    /// Only show the difference
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let (agent, output) = (context.agent().await?, &context.output);
    let doing = format!("Connecting to {}", args.name);
    let status = spin(&agent, &doing, agent.check(&args.name, CONNECT_PATIENCE)).await?;
    let name = status.name.as_str();
    let pending = agent.pending_tools(name).await?;
    if pending.changes.is_empty() {
        // A server that could not be asked may well have changed.
        require_ready(context, &status)?;
        let nothing = format!("No tool of {name} waits for approval.");
        match args.dry_run {
            true => output.confirm(&pending, nothing),
            false => output.confirm(&status, nothing),
        }
        return Ok(Exit::Done);
    }
    if args.dry_run || !output.is_json() {
        output.data(&pending, || difference::describe(&pending.changes));
    }
    if args.dry_run {
        return Ok(Exit::Done);
    }
    let changes = counted(pending.changes.len(), "change");
    if !args.yes {
        if output.is_json() || !input::is_attended() {
            return Err(Error::new(
                Code::InvalidInput,
                format!("{name} has {changes} to approve, and there is nobody to ask"),
            )
            .with_hint("read the difference with --dry-run, and then pass --yes"));
        }
        if !input::agrees(&format!("\nApprove {changes}?")).await {
            output.note("Nothing was approved.");
            return Ok(Exit::Failed);
        }
    }
    let status = agent.approve(name, &pending.fingerprint).await?;
    output.confirm(&status, format!("Approved {changes} to {name}."));
    Ok(Exit::Done)
}
