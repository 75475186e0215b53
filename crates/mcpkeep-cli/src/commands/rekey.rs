//! `mcpkeep rekey`

use mcpkeep::{Code, KeyPlace, MasterKey, Result};
use serde_json::json;

use crate::args::secret_in_variable;
use crate::context::Context;

/// Change the master key that encrypts the store
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep rekey
  mcpkeep rekey --to keychain
  mcpkeep rekey --new-key-env NEW_KEY

It also replaces the data key, and encrypts the records again. Processes that are running go on
working. If it is interrupted, nothing is lost: run it again to finish.")]
pub struct Args {
    /// Where to keep the new key [default: where the old one is]
    #[arg(long, value_name = "PLACE")]
    to: Option<Place>,
    /// Take the new key from this variable, and keep it nowhere: it becomes MCPKEEP_MASTER_KEY
    #[arg(long, value_name = "VAR", conflicts_with = "to")]
    new_key_env: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Place {
    File,
    Keychain,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let was_given = std::env::var_os("MCPKEEP_MASTER_KEY").is_some_and(|key| !key.is_empty());
    let place = match (args.to, args.new_key_env) {
        (_, Some(variable)) => {
            let key = secret_in_variable("--new-key-env", &variable)?;
            let key = MasterKey::parse(key.expose()).map_err(|error| error.context(variable))?;
            Some(KeyPlace::Given(key))
        }
        (Some(Place::File), None) => Some(KeyPlace::File),
        (Some(Place::Keychain), None) => Some(KeyPlace::Keychain),
        (None, None) => None,
    };
    let next_step = match place {
        Some(KeyPlace::Given(_)) => " From now on, set MCPKEEP_MASTER_KEY to the new one.",
        _ if was_given => " From now on, leave MCPKEEP_MASTER_KEY unset.",
        _ => "",
    };
    let has_nowhere = was_given && place.is_none();
    match context.options.builder()?.rekey(place).await {
        Err(error) if has_nowhere && error.code() == Code::InvalidInput => {
            return Err(error.with_hint("pass --new-key-env VAR, --to file or --to keychain"));
        }
        outcome => outcome?,
    }
    let words = format!("Changed the master key.{next_step}");
    context.output.confirm(&json!({"rekeyed": true}), words);
    Ok(())
}
