//! `mcpkeep stdio`

use std::io::IsTerminal;

use mcpkeep::{Manager, Result};
use mcpkeep_server::Endpoint;

use crate::args::ToolsetArgs;
use crate::context::Context;
use crate::terminal::Stdio;

/// Serve the agent to a host, as one MCP server on standard input and output
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep stdio\n  mcpkeep stdio --tools search --catalog\n  mcpkeep stdio --only linear"
)]
pub struct Args {
    /// Relay this one server under its own names, with no tools of ours
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
    #[command(flatten)]
    toolset: ToolsetArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let stopped = context.signals.claim();
    let serving = async {
        let toolset = args.toolset.toolset()?;
        let builder = context.options.builder()?.answer_callbacks(true);
        let endpoint = endpoint(context, context.open(builder).await?).toolset(toolset);
        let (agent, only) = (context.agent().await?, args.only.as_deref());
        if std::io::stdin().is_terminal() {
            let note = "Waiting for MCP messages. An agent host runs this command; Ctrl-C ends it.";
            context.output.note(note);
        }
        let mut streams = Stdio::open();
        let (input, output) = (&mut streams.input, &mut streams.output);
        endpoint.serve_stream(agent, only, input, output).await
    };
    tokio::select! {
        outcome = serving => outcome?,
        _ = stopped => {}
    }
    Ok(())
}

/// The endpoint that the global options ask for.
pub fn endpoint(context: &Context, manager: &Manager) -> Endpoint {
    let endpoint = Endpoint::new(manager.clone());
    match context.options.operator.max_message_bytes {
        Some(bytes) => endpoint.max_message_bytes(bytes),
        None => endpoint,
    }
}
