//! `mcpkeep install`

use std::path::PathBuf;

use clap::ValueEnum;
use mcpkeep::Result;

use crate::context::Context;
use crate::error::invalid;
use crate::hosts::install::{Change, Launch, Target, install, write_all};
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

#[derive(serde::Serialize)]
struct Report<'a> {
    files: &'a [Change],
    dry_run: bool,
}

impl Scope {
    pub fn read(&self, context: &Context) -> Result<(Host, Vec<Target>)> {
        // In `--project cursor`, clap takes the host's name for the folder.
        let swallowed = || Host::from_str(self.project.as_ref()?.to_str()?, true).ok();
        let (host, project) = match (self.host, swallowed()) {
            (Some(host), _) => (host, self.project.as_deref()),
            (None, Some(host)) => (host, Some(".".as_ref())),
            (None, None) => {
                let ids: Vec<_> = Host::all().iter().map(|host| host.id()).collect();
                let hint = format!("name one of {}", ids.join(", "));
                return Err(invalid("no host is named", hint));
            }
        };
        Ok((
            host,
            Target::all(host, project, context.options.home.as_deref())?,
        ))
    }

    /// Writes the changes and reports each with `describe`, or under `--dry-run` shows them.
    /// Returns whether `describe` was called.
    pub fn carry_out(
        &self,
        mut changes: Vec<Change>,
        context: &Context,
        unchanged: String,
        describe: impl Fn(&Change),
    ) -> Result<bool> {
        let (output, dry_run) = (&context.output, self.dry_run);
        if !dry_run {
            write_all(&mut changes)?;
        }
        changes.retain(|change| change.changed || change.has_entry || !change.warnings.is_empty());
        let diffs = changes.iter().filter(|_| dry_run).map(|c| c.diff.as_str());
        output.data(
            &Report {
                files: &changes,
                dry_run,
            },
            || diffs.collect(),
        );
        if output.is_json() {
            return Ok(false);
        }
        for warning in changes.iter().flat_map(|change| &change.warnings) {
            output.warn(warning);
        }
        changes.retain(|change| change.changed);
        if changes.is_empty() {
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

pub async fn run(Args { scope, replace }: Args, context: &Context) -> Result<()> {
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
    if stored.is_empty() {
        output.remark(format!(
            "mcpkeep has no servers yet; {} takes those that your hosts have.",
            context.output.suggest("import")
        ));
    }
    Ok(())
}
