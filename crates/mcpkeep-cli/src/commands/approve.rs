//! `mcpkeep approve`

use std::time::Duration;

use mcpkeep::Result;
use mcpkeep::hint::Worded;

use crate::context::Context;
use crate::error::invalid;
use crate::terminal::status::require_ready;
use crate::terminal::{Exit, connecting, counted, input, tool_diff};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(180);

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
    /// Approve without asking, if the tools are still those that --dry-run showed
    #[arg(long, value_name = "HASH")]
    fingerprint: Option<String>,
    /// Only show the difference
    #[arg(long, conflicts_with_all = ["yes", "fingerprint"])]
    dry_run: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let (agent, output) = (context.agent().await?, &context.output);
    let status = connecting(&agent, &args.name, agent.check(&args.name, CONNECT_TIMEOUT)).await?;
    let name = status.name.as_str();
    let pending = agent.pending_tools(name).await?;
    if pending.changes.is_empty() {
        // The tools of a server that is not connected may have changed unseen.
        require_ready(output, &status)?;
        let nothing = format!("No tool of {name} waits for approval.");
        match args.dry_run {
            true => output.confirm(&pending, nothing),
            false => output.confirm(&status.worded(&output.reader), nothing),
        }
        return Ok(Exit::Done);
    }
    if args.dry_run || !output.is_json() {
        output.data(&pending, || tool_diff::describe(&pending.changes));
    }
    let approve_these = output.suggest(&format!(
        "approve {name} --fingerprint {}",
        pending.fingerprint
    ));
    if args.dry_run {
        output.remark(format!("{approve_these} approves exactly this."));
        return Ok(Exit::Done);
    }
    let changes = counted(pending.changes.len(), "change");
    if !args.yes && args.fingerprint.is_none() {
        if output.is_json() || !input::is_interactive() {
            let hint = match output.is_json() {
                true => {
                    "read the difference with --dry-run, and then pass its --fingerprint".into()
                }
                false => format!("read the difference above, and then run {approve_these}"),
            };
            return Err(invalid(
                format!("{name} has {changes} to approve, and there is nobody to ask"),
                hint,
            ));
        }
        if !input::confirm(&format!("\nApprove {changes}?")).await {
            output.note("Nothing was approved.");
            return Ok(Exit::Failed);
        }
    }
    let fingerprint = args.fingerprint.as_ref().unwrap_or(&pending.fingerprint);
    let status = agent
        .approve(name, fingerprint)
        .await?
        .worded(&output.reader);
    output.confirm(&status, format!("Approved {changes} to {name}."));
    Ok(Exit::Done)
}
