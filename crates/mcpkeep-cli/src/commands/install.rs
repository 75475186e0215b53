//! `mcpkeep install`

use std::path::PathBuf;

use clap::ValueEnum;
use mcpkeep::Result;

use crate::context::Context;
use crate::exit::Exit;
use crate::hosts::install::{Change, Launch, Target, carry_out, install};
use crate::hosts::places::Folders;
use crate::hosts::{self, Host};

/// Put mcpkeep in an agent host's configuration
#[derive(clap::Args)]
#[command(
    override_usage = "mcpkeep install [OPTIONS] <HOST>",
    after_help = "\
Examples:
  mcpkeep install claude-code
  mcpkeep install codex --replace --dry-run
  mcpkeep install cursor --project --agent shop

It leaves a backup, and `mcpkeep uninstall` undoes it. Run it again after adding a server that reads a
variable, so that the host passes that on."
)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Also take out the host's own entries for the servers that mcpkeep has
    #[arg(long)]
    replace: bool,
}

/// Which files are meant, and whether to write them.
#[derive(clap::Args)]
pub struct Scope {
    /// The agent host
    #[arg(ignore_case = true, required_unless_present = "project")]
    host: Option<Host>,
    /// Edit this project's file in place of the user's [default: this folder]
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    project: Option<PathBuf>,
    /// Only show the change, as a diff
    #[arg(long)]
    dry_run: bool,
}

impl Scope {
    pub fn read(&self, context: &Context) -> Result<(Host, Vec<Target>)> {
        // In `--project cursor`, the host has been taken for the folder.
        let swallowed = || Host::from_str(self.project.as_ref()?.to_str()?, true).ok();
        let (host, project) = match (self.host, swallowed()) {
            (Some(host), _) => (host, self.project.as_deref()),
            (None, Some(host)) => (host, Some(".".as_ref())),
            (None, None) => {
                let ids: Vec<_> = Host::all().iter().map(|host| host.id()).collect();
                let hint = format!("name one of {}", ids.join(", "));
                return Err(hosts::invalid("no host is named", hint));
            }
        };
        Ok((host, Target::all(host, project, context)?))
    }

    /// Makes the changes, and has `describe` tell a person of each. Says whether any was told.
    pub fn carry_out(
        &self,
        mut changes: Vec<Change>,
        context: &Context,
        unchanged: String,
        describe: impl Fn(&Change),
    ) -> Result<bool> {
        carry_out(&mut changes, self.dry_run, context)?;
        let output = &context.output;
        changes.retain(|change| change.changed);
        if output.is_json() {
            return Ok(false);
        } else if changes.is_empty() {
            output.note(format!("{unchanged}, so there is nothing to change."));
            return Ok(false);
        } else if self.dry_run {
            output.note("Nothing was changed, since this is a dry run.");
            return Ok(false);
        }
        for change in &changes {
            describe(change);
            if let Some(backup) = &change.backup {
                output.note(format!("Its backup is {}.", backup.display()));
            }
        }
        Ok(true)
    }
}

pub async fn run(Args { scope, replace }: Args, context: &Context) -> Result<Exit> {
    let stored = hosts::stored(&context.agent().await?).await?;
    let launch = Launch::new(&context.options, &Folders::find()?, &stored)?;
    let (host, targets) = scope.read(context)?;
    let mut changes = install(host, targets, &launch, &stored, replace)?;
    if let Some(change) = changes.iter_mut().find(|change| change.has_entry) {
        change.warnings.extend(launch.warning(host));
    }
    let output = &context.output;
    let describe = |change: &Change| {
        let file = change.file.display();
        if change.has_entry {
            output.note(format!("Put mcpkeep in {file}."));
        }
        if !change.removed.is_empty() {
            output.note(format!("Took {} out of {file}.", change.removed.join(", ")));
        }
    };
    if scope.carry_out(
        changes,
        context,
        format!("{host} already has mcpkeep"),
        describe,
    )? {
        output.note(format!("Restart {host} to use it."));
    }
    if stored.is_empty() && !output.is_json() {
        output.note(format!(
            "mcpkeep has no servers yet; {} takes those that your hosts have.",
            context.suggest("import")
        ));
    }
    Ok(Exit::Done)
}
