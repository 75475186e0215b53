//! `mcpkeep uninstall`

use mcpkeep::Result;

use super::install::Scope;
use crate::context::Context;
use crate::exit::Exit;
use crate::hosts::install::{carry_out, uninstall};

/// Take mcpkeep out of an agent host's configuration, and put back what it replaced
#[derive(clap::Args)]
#[command(
    override_usage = "mcpkeep uninstall [OPTIONS] <HOST>",
    after_help = "\
Examples:
  mcpkeep uninstall claude-code
  mcpkeep uninstall cursor --project --dry-run

Your servers and sign-ins stay in mcpkeep."
)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
}

pub fn run(Args { scope }: Args, context: &Context) -> Result<Exit> {
    let (host, targets) = scope.read(context)?;
    let mut changes = uninstall(host, targets)?;
    carry_out(&mut changes, scope.dry_run, context)?;
    let output = &context.output;
    if output.is_json() {
        return Ok(Exit::Done);
    }
    changes.retain(|change| change.changed);
    if changes.is_empty() {
        output.note(format!(
            "{host} does not have mcpkeep, so there is nothing to change."
        ));
    } else if scope.dry_run {
        output.note("Nothing was changed, since this is a dry run.");
    } else {
        for change in &changes {
            output.note(format!("Undid the install in {}.", change.file.display()));
            if !change.restored.is_empty() {
                output.note(format!("Put back {}.", change.restored.join(", ")));
            }
            if let Some(backup) = &change.backup {
                output.note(format!("Its backup is {}.", backup.display()));
            }
        }
    }
    Ok(Exit::Done)
}
