//! `mcpkeep tools`

use mcpkeep::{ListKind, Result, State, Status};

use crate::args::WaitArgs;
use crate::context::Context;
use crate::terminal::status::require_ready;
use crate::terminal::{counted, spin, tools};

const MAX_MATCHES: usize = 10;

/// List the tools of all servers, or those of one with their arguments
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep tools\n  mcpkeep tools linear --search 'create issue'"
)]
pub struct Args {
    /// The server's name
    name: Option<String>,
    /// Show the tools that best match these words, best first
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent_to_inspect().await?, &context.output);
    let connecting = async {
        match (&args.name, args.wait.wait()) {
            (Some(name), Some(wait)) => Ok(vec![agent.check(name, wait).await?]),
            (Some(name), None) => Ok(vec![agent.status(name).await?]),
            (None, Some(wait)) => agent.check_all(wait).await,
            (None, None) => agent.statuses().await,
        }
    };
    let statuses = spin(&agent, "Connecting", connecting).await?;
    let mut found = match &args.name {
        Some(name) => agent.offer(name).await?.entries(ListKind::Tools).to_vec(),
        None => agent.tools().await?,
    };
    for status in &statuses {
        if args.name.is_some() && found.is_empty() && status.state != State::Idle {
            require_ready(output, status)?;
        }
        note_gaps(context, status);
    }
    if let Some(search) = &args.search {
        let mut ranked = agent.search_tools(search, usize::MAX).await?;
        ranked.retain(|tool| statuses.iter().any(|status| status.name == *tool.server()));
        ranked.truncate(MAX_MATCHES);
        found = ranked;
    }
    let if_empty = args.search.map_or("No tools.", |_| "No tool matches.");
    output.list("tools", &found, if_empty, |all| match args.name {
        Some(_) => tools::in_full(all),
        None => tools::overview(all),
    });
    Ok(())
}

fn note_gaps(context: &Context, status: &Status) {
    let output = &context.output;
    let Status { name, state, .. } = status;
    let see = format!("see {}", output.suggest(&format!("status {name}")));
    let shown = match (state, status.tool_count) {
        (State::Ready { .. } | State::Disabled, _) | (State::Idle, 1..) => None,
        (_, 0) => Some("its tools are not known"),
        _ => Some("its tools are shown as remembered"),
    };
    if let Some(shown) = shown {
        output.warn(format!("{name} is not ready ({state}), so {shown}; {see}"));
    }
    if !status.withheld.is_empty() {
        let withheld = counted(status.withheld.len(), "definition");
        output.warn(format!("{name} has {withheld} withheld; {see}"));
    }
}
