//! `mcpkeep catalog`

use mcpkeep::{Catalog, Result, Synced};

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{counted, spinner};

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

pub async fn run(
    Args {
        action: Action::Sync { registry },
    }: Args,
    context: &Context,
) -> Result<Exit> {
    let manager = context.manager().await?;
    let spinner = spinner::counter("Reading the registry");
    let synced = Catalog::sync(manager, &registry, |progress| {
        spinner.set_message(format!(
            "Reading the registry: {}",
            counted(progress.servers, "server")
        ));
    })
    .await?;
    drop(spinner);
    let Synced {
        added,
        updated,
        removed,
        skipped,
        total,
        ..
    } = synced;
    let total = counted(total, "server");
    let words = format!(
        "Synced {total}: {added} added, {updated} updated, {removed} removed, {skipped} skipped."
    );
    context.output.confirm(&synced, words);
    Ok(Exit::Done)
}
