//! `mcpkeep stdio`

use std::io::IsTerminal;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use mcpkeep::{Agent, LogLine, Manager, Result, ServerName};
use mcpkeep_server::Endpoint;
use tokio::io::AsyncWriteExt;
use tracing::Level;

use crate::args::ToolsetArgs;
use crate::context::Context;
use crate::hosts::{self, Host, copies, own_servers};
use crate::terminal::{Stdio, logging};

/// The longest `startup_timeout` that a spec may have. The server's own applies first.
const MAX_STARTUP: Duration = Duration::from_secs(86_400);

/// Serve the agent to a host, as one MCP server on standard input and output
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep stdio\n  mcpkeep stdio --tools search --catalog\n  mcpkeep stdio --only linear"
)]
pub struct Args {
    /// Relay this one server under its own names, with no tools of ours
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
    /// Give that server this process's variables, which win over its stored ones
    #[arg(long, requires = "only")]
    pass_env: bool,
    /// Start only while the project's .mcp.json has this entry unchanged
    #[arg(long, value_name = "ENTRY:DIGEST", requires = "only")]
    copy_of: Option<String>,
    /// Leave this server out, and never start it (repeatable)
    #[arg(long, value_name = "NAME", conflicts_with = "only")]
    except: Vec<String>,
    /// Also leave out the servers that this host has entries of its own for
    #[arg(long, value_name = "HOST", ignore_case = true, conflicts_with = "only")]
    host: Option<Host>,
    #[command(flatten)]
    toolset: ToolsetArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let stopped = context.signals.claim();
    let serving = async {
        let toolset = args.toolset.toolset()?;
        args.copy_of.as_deref().map(copies::check).transpose()?;
        let builder = context.options.builder()?.answer_callbacks(true);
        let builder = builder.pass_env(args.pass_env).register_in_background();
        let mut endpoint = endpoint(context, context.open(builder).await?).toolset(toolset);
        let (agent, only) = (context.agent().await?, args.only.as_deref());
        leave_out(&args, &agent, context).await?;
        if only.is_some() {
            // No other server is kept waiting, and many hosts list only once.
            endpoint = endpoint.first_list_wait(MAX_STARTUP);
        }
        tokio::spawn(pass_on(agent.gateway().log_lines(), only.is_none()));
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

async fn leave_out(args: &Args, agent: &Agent, context: &Context) -> Result<()> {
    let names = args.except.iter().map(|name| ServerName::new(name));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    if let Some(host) = args.host {
        let (stored, folder) = (hosts::stored(agent).await?, std::env::current_dir().ok());
        names.extend(own_servers::in_files(
            host,
            folder.as_deref(),
            &stored,
            &context.options,
        )?);
    }
    agent.gateway().leave_out(names).await
}

/// Writes what servers log to our stderr, where the host would have had it. A host that does not
/// read it loses lines, and delays nothing.
async fn pass_on(mut batches: BoxStream<'static, (ServerName, Vec<LogLine>)>, names_server: bool) {
    let mut stderr = tokio::io::stderr();
    while let Some((server, lines)) = batches.next().await {
        let prefix = if names_server {
            format!("[{server}] ")
        } else {
            String::new()
        };
        let shown = |line: LogLine| {
            let text = prefix.clone() + &line.text;
            logging::as_json(Level::INFO, &text).unwrap_or(text) + "\n"
        };
        let _ = stderr
            .write_all(String::from_iter(lines.into_iter().map(shown)).as_bytes())
            .await;
    }
}

/// The endpoint that the global options ask for.
pub fn endpoint(context: &Context, manager: &Manager) -> Endpoint {
    let endpoint = Endpoint::new(manager.clone());
    match context.options.operator.max_message_bytes {
        Some(bytes) => endpoint.max_message_bytes(bytes),
        None => endpoint,
    }
}
