//! `mcpkeep logs`

use std::time::Duration;

use mcpkeep::{Agent, Class, LogLine, Result};

use crate::context::Context;
use crate::terminal::Output;

/// A log is written once a second at most.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Show what a server has lately written to stderr or logged, whichever process ran it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep logs files\n  mcpkeep logs files --follow")]
pub struct Args {
    /// The server's name
    name: String,
    /// Go on printing lines as they come; with --json, one to a line
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent().await?, &context.output);
    if args.follow {
        return tokio::select! {
            _ = context.signals.claim() => Ok(()),
            outcome = follow(&agent, &args.name, output) => outcome,
        };
    }
    let lines = agent.logs(&args.name, 0).await?;
    output.list("lines", &lines, "It has logged nothing lately.", |all| {
        all.iter().map(shown).collect()
    });
    Ok(())
}

async fn follow(agent: &Agent, name: &str, output: &Output) -> Result<()> {
    let mut last = 0;
    while !output.is_closed() {
        match agent.logs(name, last).await {
            Ok(lines) => {
                for line in lines {
                    output.data(&line, || shown(&line));
                    last = line.id;
                }
            }
            Err(error) if error.class() == Class::Transient => output.warn_of(&error),
            Err(error) => return Err(error),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn shown(line: &LogLine) -> String {
    format!("{:.0}  {:<7}  {}\n", line.at, line.source, line.text)
}
