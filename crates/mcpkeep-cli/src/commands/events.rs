//! `mcpkeep events`

use std::time::Duration;

use futures_util::StreamExt;
use mcpkeep::text::excerpt;
use mcpkeep::{Agent, Class, Event, Result, Update};

use crate::context::Context;
use crate::terminal::{Output, bold};

const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Show what happened to the agent's servers, and when
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcpkeep events\n  mcpkeep events --follow --json --after 4200"
)]
pub struct Args {
    /// Go on printing events as they happen; with --json, one to a line
    #[arg(short, long)]
    follow: bool,
    /// Those of every tenant, and of the store itself, such as a rekey
    #[arg(long, conflicts_with = "follow")]
    all: bool,
    /// Begin after the event with this id
    #[arg(long, value_name = "ID")]
    #[arg(default_value_t = 0, hide_default_value = true)]
    after: u64,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent().await?, &context.output);
    if args.follow {
        tokio::select! {
            _ = context.signals.claim() => {}
            outcome = follow(&agent, args.after, output) => outcome?,
        }
        return Ok(());
    }
    let events = backlog(&agent, args.after, args.all).await?;
    output.list("events", &events, "No events.", |all| {
        all.iter().map(line).collect()
    });
    Ok(())
}

async fn backlog(agent: &Agent, after: u64, of_all: bool) -> Result<Vec<Event>> {
    let mut events: Vec<Event> = Vec::new();
    loop {
        let last = events.last().map_or(after, |event| event.id);
        let page = match of_all {
            true => agent.manager().events(last).await?,
            false => agent.events(last).await?,
        };
        match page {
            page if page.is_empty() => return Ok(events),
            page => events.extend(page),
        }
    }
}

async fn follow(agent: &Agent, mut last: u64, output: &Output) -> Result<()> {
    // The watch begins first, so that no event falls between it and the backlog.
    let mut watch = agent.watch().await?;
    let mut events = backlog(agent, last, false).await?;
    loop {
        for event in events.drain(..) {
            if event.id > last {
                last = event.id;
                output.data(&event, || line(&event));
            }
        }
        if output.is_closed() {
            return Ok(());
        }
        let Some(update) = watch.next().await else {
            return Ok(());
        };
        match update {
            Ok(Update::Event(event)) => events.push(*event),
            Ok(_) => {}
            Err(error) if error.class() == Class::Transient => {
                output.warn_of(&error);
                tokio::time::sleep(RETRY_DELAY).await;
            }
            Err(error) => return Err(error),
        }
    }
}

fn line(event: &Event) -> String {
    let by = String::from_iter(
        event
            .by
            .iter()
            .map(|by| format!(" by {}", excerpt(by, 100))),
    );
    format!(
        "{:.0}  {}  {}{by}\n",
        event.at,
        bold(excerpt(&event.server, 100)),
        excerpt(&event.message, 500)
    )
}
