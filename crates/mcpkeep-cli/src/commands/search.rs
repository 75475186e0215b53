//! `mcpkeep search`

use mcpkeep::text::excerpt;
use mcpkeep::{CatalogEntry, Result, Status};
use serde::Serialize;

use crate::args::CatalogArgs;
use crate::context::Context;
use crate::terminal::table;

/// Find servers in the catalog
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep search issue tracker\n  mcpkeep search --limit 100")]
pub struct Args {
    /// A few words; with none, the vetted entries are listed
    text: Vec<String>,
    /// How many to show at most
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    catalog: CatalogArgs,
}

#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    entry: &'a CatalogEntry,
    /// `None` if this agent does not have it.
    state: Option<&'static str>,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let catalog = args.catalog.catalog()?;
    let entries = catalog
        .search(context.manager().await?, &args.text.join(" "), args.limit)
        .await?;
    let statuses = context.agent().await?.statuses().await?;
    let found: Vec<_> = entries
        .iter()
        .map(|entry| Found {
            entry,
            state: state_of(entry, &statuses),
        })
        .collect();
    let output = &context.output;
    let if_empty = "No server matches. `mcpkeep catalog sync` fetches more from a registry.";
    output.list("servers", &found, if_empty, |all| {
        table(["ID", "STATE", "DESCRIPTION"], all.iter().map(row))
    });
    if !found.is_empty() {
        output.remark(format!("\nAdd one with {}.", output.suggest("add ID")));
    }
    Ok(())
}

/// A server with the same name and another URL is not this entry.
fn state_of(entry: &CatalogEntry, statuses: &[Status]) -> Option<&'static str> {
    let url = entry.spec().display_url();
    let status = statuses
        .iter()
        .find(|status| status.name == entry.id && status.url == url)?;
    Some(status.state.as_str())
}

fn row(Found { entry, state }: &Found<'_>) -> [String; 3] {
    let mark = if entry.vetted { "" } else { "[unvetted] " };
    let about = excerpt(
        &format!("{mark}{}: {}", entry.title, entry.description),
        300,
    );
    [entry.id.to_string(), state.unwrap_or("-").to_owned(), about]
}
