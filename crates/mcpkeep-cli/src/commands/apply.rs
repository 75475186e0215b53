//! `mcpkeep apply`

use std::path::PathBuf;
use std::time::Duration;

use mcpkeep::hint::Worded;
use mcpkeep::text::excerpt;
use mcpkeep::{Agent, ReconcileOptions, Reconciled, Result, ServerName, ServerSet};
use tokio::time::Instant;

use super::export::exported;
use crate::args::values::seconds;
use crate::context::Context;
use crate::hosts::document::{Document, Syntax};
use crate::hosts::places::Place;
use crate::hosts::read::{Entry, Listing, Skip};
use crate::hosts::secrets::Withheld;
use crate::hosts::{self, Host, Stored};
use crate::terminal::{Exit, spin, status};

/// Make the agent's servers those of an mcpServers file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep apply .mcp.json --dry-run
  mcpkeep apply servers.json --prune

The file may run commands and read your variables, so apply only one that you trust.")]
pub struct Args {
    /// The file, in any host's dialect, or `-` for stdin
    file: PathBuf,
    /// Whose dialect it is in, where its path and shape do not tell
    #[arg(long, value_name = "HOST", ignore_case = true)]
    from: Option<Host>,
    /// Also detach the servers that were added by hand or by the model
    #[arg(long)]
    prune: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for new and changed servers to connect
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = seconds)]
    wait: Duration,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    // No host enforces the file's filters for us, so they are all stored.
    let place = Place {
        is_in_use: false,
        ..Place::named(&args.file, args.from)
    };
    let listing = Listing::read_named(place).await?;
    let (agent, output) = (context.agent().await?, &context.output);
    let desired = desired(listing, &agent, args.prune, context).await?;
    let mut options = ReconcileOptions::default();
    (options.prune, options.dry_run) = (args.prune, args.dry_run);
    let mut done = match agent.reconcile_with(desired.trusted(), options).await {
        Ok(done) => done,
        Err(error) => return Ok(output.refuse(&error)),
    };
    if !args.dry_run {
        let waiting = wait_for_servers(&agent, &done, args.wait);
        spin(&agent, "Connecting", waiting).await;
        done.servers = agent.statuses().await?;
    }
    let done = done.worded(&output.reader);
    let signed = |sign, names: &[ServerName]| -> String {
        names
            .iter()
            .map(|name| format!("{sign} {name}\n"))
            .collect()
    };
    let lines =
        signed('+', &done.added) + &signed('~', &done.changed) + &signed('-', &done.removed);
    if lines.is_empty() {
        output.confirm(&done, "Nothing to change.");
        return Ok(Exit::Done);
    }
    let mut touched = done.servers.clone();
    touched.retain(|it| done.added.contains(&it.name) || done.changed.contains(&it.name));
    output.data(&done, || match args.dry_run || touched.is_empty() {
        true => lines,
        false => format!("{lines}\n{}", status::overview(output, &touched)),
    });
    if args.dry_run {
        output.remark("Nothing was changed, since this is a dry run.");
    }
    Ok(Exit::Done)
}

/// The file's servers. An unknown key is an error here, since it may be a misspelt tool filter.
async fn desired(
    listing: Listing,
    agent: &Agent,
    prune: bool,
    context: &Context,
) -> Result<ServerSet> {
    let output = &context.output;
    let stored = hosts::stored(agent).await?;
    let (mut servers, mut errors) = (Vec::new(), Vec::new());
    for entry in listing.entries {
        let shown = excerpt(&entry.name, 60);
        if let Some(same) = stored
            .iter()
            .find(|stored| stored.name.as_str() == entry.name)
            && is_its_export(&entry, same, agent).await
        {
            // A server that was added by hand is left alone by not being named.
            if same.is_applied || prune {
                servers.push((entry.name, same.spec.clone()?));
            }
            continue;
        }
        match entry.server {
            Ok(server) if server.unknown.is_empty() => {
                for note in &server.notes {
                    output.warn(format!("{shown}: {note}"));
                }
                // An export of this server has references in place of the secrets that it holds.
                let restored = stored
                    .iter()
                    .find(|stored| stored.name == server.name)
                    .and_then(|stored| stored.spec.as_ref().ok())
                    .and_then(|spec| Withheld::from(&server.name, spec).restore(&server.spec));
                servers.push((server.name.to_string(), restored.unwrap_or(server.spec)));
            }
            Ok(server) => {
                let why = format!("unknown field `{}`", server.unknown.join("`, `"));
                errors.push((entry.name, why));
            }
            Err(Skip::NotOurs(why)) => output.warn(format!("{shown} is left out: {why}")),
            Err(Skip::Bad(why)) => errors.push((entry.name, why)),
        }
    }
    let errors = errors.into_iter();
    Ok(errors.fold(servers.into(), |set: ServerSet, (name, why)| {
        set.with_unreadable(name, why)
    }))
}

/// Whether an entry is just what `export` gives for this server, and no variable replaces a secret.
async fn is_its_export(entry: &Entry, server: &Stored, agent: &Agent) -> bool {
    let Ok(withheld) = exported(agent, server).await else {
        return false;
    };
    let text = serde_json::to_string(&withheld.spec).unwrap_or_default();
    withheld
        .values
        .keys()
        .all(|name| std::env::var_os(name).is_none())
        && Document::parse(&text, Syntax::Json).is_ok_and(|export| export.value == entry.value)
}

/// Waits for the new and changed servers. They connect concurrently, so they share one deadline.
async fn wait_for_servers(agent: &Agent, done: &Reconciled, wait: Duration) {
    let deadline = Instant::now() + wait;
    for name in done.added.iter().chain(&done.changed) {
        // Another process may have removed it since, which the statuses then show.
        let left = deadline.saturating_duration_since(Instant::now());
        let _ = agent.check(name.as_str(), left).await;
    }
}
