//! `mcpkeep uninstall`

use mcpkeep::Result;

use super::install::Scope;
use crate::context::Context;
use crate::hosts::install::uninstall;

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

pub fn run(Args { scope }: Args, context: &Context) -> Result<()> {
    let (host, targets) = scope.read(context)?;
    let (output, unchanged) = (&context.output, format!("{host} does not have mcpkeep"));
    scope.carry_out(uninstall(targets)?, context, unchanged, |change| {
        output.note(format!("Undid the install in {}.", change.file.display()));
        if !change.restored.is_empty() {
            output.note(format!("Put back {}.", change.restored.join(", ")));
        }
    })?;
    Ok(())
}
