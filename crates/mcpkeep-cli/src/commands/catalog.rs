//! `mcpkeep catalog`

use mcpkeep::{Catalog, Result};

use crate::context::Context;
use crate::terminal::{counted, spinner};

const EXAMPLES: &str = "Examples:\n  mcpkeep catalog sync\n  mcpkeep catalog sync --registry https://registry.example.com";

/// Update the catalog from an MCP registry
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy a registry's remote servers into the store, as unvetted entries
    #[command(after_help = EXAMPLES)]
    Sync {
        /// The registry; syncing another one replaces the entries
        #[arg(long, value_name = "URL", env = "MCPKEEP_REGISTRY", hide_env_values = true, default_value = Catalog::DEFAULT_REGISTRY)]
        registry: String,
    },
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let Action::Sync { registry } = args.action;
    let manager = context.manager().await?;
    let spinner = spinner::counter("Reading the registry");
    let synced = Catalog::sync(manager, &registry, |progress| {
        let servers = counted(progress.servers, "server");
        spinner.set_message(format!("Reading the registry: {servers}"));
    })
    .await?;
    drop(spinner);
    let total = counted(synced.total, "server");
    let words = format!(
        "Synced {total}: {} added, {} updated, {} removed, {} skipped.",
        synced.added, synced.updated, synced.removed, synced.skipped
    );
    context.output.confirm(&synced, words);
    Ok(())
}
