//! `mcpkeep uninstall`

use std::path::PathBuf;

use mcpkeep::Result;

use super::install::Scope;
use crate::context::Context;
use crate::hosts::Host;
use crate::hosts::install::{Target, uninstall};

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
    let output = &context.output;
    let project = (!scope.is_project())
        .then(|| installed_project(host, context))
        .flatten();
    let unchanged = match project {
        Some(_) => format!("{host} does not have mcpkeep outside projects"),
        None => format!("{host} does not have mcpkeep"),
    };
    scope.carry_out(uninstall(targets)?, context, unchanged, |change| {
        output.note(format!("Undid the install in {}.", change.file.display()));
        if !change.restored.is_empty() {
            output.note(format!("Put back {}.", change.restored.join(", ")));
        }
    })?;
    if let Some(folder) = project {
        let folder = folder.to_string_lossy();
        let folder = shlex::try_quote(&folder).unwrap_or_default();
        let command = output.suggest(&format!("uninstall {} --project {folder}", host.id()));
        output.remark(format!("This project has mcpkeep; {command} takes it out."));
    }
    Ok(())
}

/// The nearest folder, from this one upwards, that has a project's install to undo.
fn installed_project(host: Host, context: &Context) -> Option<PathBuf> {
    let has_install = |folder: &PathBuf| {
        let changes = Target::all(host, Some(folder), context.options.home.as_deref()).and_then(
            |mut targets| {
                targets.retain(|target| target.record.is_some());
                uninstall(targets)
            },
        );
        changes.is_ok_and(|changes| changes.iter().any(|change| change.changed))
    };
    let here = std::env::current_dir().ok()?;
    here.ancestors().map(PathBuf::from).find(has_install)
}
