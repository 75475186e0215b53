//! `mcpkeep migrate`

use mcpkeep::Result;
use serde_json::json;

use crate::context::Context;

/// Move the store from SQLite to PostgreSQL, sign-ins and all
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep migrate --to postgres://mcpkeep@db.example.com/mcpkeep

It is safe to interrupt and to repeat. Afterwards the SQLite file can no longer be used.
PGPASSWORD or ~/.pgpass keeps the password off the command line.")]
pub struct Args {
    /// An empty PostgreSQL database
    #[arg(long, value_name = "URL")]
    to: String,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let moved = context.options.builder()?.migrate(&args.to).await?;
    let key_file = moved.key_file.map(|path| path.display().to_string());
    let done = match moved.records {
        Some(records) => format!("Moved {records} records to {}.", moved.place),
        None => format!("The store is already at {}.", moved.place),
    };
    let key = match &key_file {
        Some(path) => format!("MCPKEEP_MASTER_KEY to the key in {path}"),
        None => "keep MCPKEEP_MASTER_KEY as it is".to_owned(),
    };
    context.output.confirm(
        &json!({"moved_to": moved.place, "records": moved.records, "key_file": key_file}),
        format!("{done} From now on, set MCPKEEP_DATABASE_URL to that database, and {key}."),
    );
    Ok(())
}
