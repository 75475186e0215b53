//! `mcpkeep resources`

use std::collections::BTreeMap;

use mcpkeep::{Entry, ListKind, Result};

use crate::args::WaitArgs;
use crate::context::Context;
use crate::listing;
use crate::terminal::resources;

/// List the resources and resource templates of all servers or of one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep resources\n  mcpkeep resources notes --json")]
pub struct Args {
    /// The server's name
    name: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent_to_inspect().await?, &context.output);
    let statuses = listing::connect(&agent, args.name.as_deref(), &args.wait).await?;
    let listed = listing::entries(&agent, &statuses, ListKind::Resources).await?;
    let templates = listing::entries(&agent, &statuses, ListKind::Templates).await?;
    let is_empty = listed.is_empty() && templates.is_empty();
    let found_nothing = args.name.is_some() && is_empty;
    listing::report_gaps((&agent, output), &statuses, "resources", found_nothing).await?;

    let json = |all: &[Entry]| Vec::from_iter(all.iter().map(Entry::definition_with_server));
    let document = BTreeMap::from([
        ("resources", json(&listed)),
        ("templates", json(&templates)),
    ]);
    match is_empty {
        true => output.confirm(&document, "No resources."),
        false => output.data(&document, || {
            resources::overview(listed.iter().chain(&templates))
        }),
    }
    Ok(())
}
