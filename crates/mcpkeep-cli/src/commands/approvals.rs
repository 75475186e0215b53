//! `mcpkeep approvals`

use mcpkeep::{DEFAULT_NAME, Result};

use crate::context::Context;
use crate::terminal::calls::describe_approval;

/// Show the calls that wait for your approval, and allow or deny them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep approvals\n  mcpkeep approvals allow 3f9c1a7be204")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let the call run once, when its agent repeats it
    #[command(after_help = "Example:\n  mcpkeep approvals allow 3f9c1a7be204")]
    Allow {
        /// The id that `mcpkeep approvals` shows
        id: String,
    },
    /// Refuse the call; its agent is told so when it repeats it
    #[command(after_help = "Example:\n  mcpkeep approvals deny 3f9c1a7be204")]
    Deny {
        /// The id that `mcpkeep approvals` shows
        id: String,
    },
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (calls, output) = (context.tenant().await?.calls(), &context.output);
    let (id, allow, words) = match args.action {
        Some(Action::Allow { id }) => (id, true, "Allowed. It runs when the agent repeats it."),
        Some(Action::Deny { id }) => (id, false, "Denied."),
        None => {
            let (mut waiting, agent) = (calls.approvals().await?, &context.options.agent);
            waiting.retain(|approval| agent == DEFAULT_NAME || approval.agent == *agent);
            output.list(
                "approvals",
                &waiting,
                "No call waits for approval.",
                |all| Vec::from_iter(all.iter().map(describe_approval)).join("\n"),
            );
            if !waiting.is_empty() {
                let [allow, deny] =
                    ["allow", "deny"].map(|it| output.suggest(&format!("approvals {it} ID")));
                output.remark(format!("\nDecide each with {allow} or {deny}."));
            }
            return Ok(());
        }
    };
    let approval = calls.decide(id.trim(), allow).await?;
    output.data(&approval, || describe_approval(&approval));
    output.remark(words);
    Ok(())
}
