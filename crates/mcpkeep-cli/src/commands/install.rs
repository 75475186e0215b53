//! `mcpkeep install`

use std::path::PathBuf;

use clap::ValueEnum;
use mcpkeep::{Agent, Result};

use crate::context::Context;
use crate::error::invalid;
use crate::hosts::import::Import;
use crate::hosts::install::{Change, Draft, Install, Launch, Program, Served, Target, write_all};
use crate::hosts::places::Folders;
use crate::hosts::read::Listing;
use crate::hosts::{self, Host, Stored, matching, project};

/// Put mcpkeep in an agent host's configuration
#[derive(clap::Args)]
#[command(
    override_usage = "mcpkeep install [OPTIONS] <HOST>",
    after_help = "\
Examples:
  mcpkeep install claude-code
  mcpkeep install codex --replace --dry-run
  mcpkeep install claude-code --project --replace

It leaves a backup, and `mcpkeep uninstall` undoes it. Run it again after adding a server that reads a
variable, so that the host passes that on."
)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Also make the host's own entries run through mcpkeep, under the same names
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
    pub fn is_project(&self) -> bool {
        self.project.is_some()
    }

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
    let (options, tenant) = (&context.options, context.tenant().await?);
    let (host, targets) = scope.read(context)?;
    let folder = targets
        .iter()
        .find_map(|target| target.place.project.clone());
    let mut drafts = Vec::new();
    for mut target in targets {
        if let Some(folder) = folder.as_ref().filter(|_| !target.place.under_projects) {
            target.is_shared =
                target.is_shared || project::is_committed(folder, &target.place.path).await;
        }
        drafts.push(Draft::of(target)?);
    }
    let program = Program::find(options)?;
    let served = async |agent: String| -> Result<Served> {
        Ok(Served {
            launch: Launch::new(options, &agent, &Folders::find()?, program.path())?,
            stored: hosts::stored(&tenant.agent(&agent)?).await?,
            agent,
        })
    };
    let mut imported = served(project::agent_name(&options.agent, folder.as_deref())).await?;
    let agent = tenant.agent(&imported.agent)?;
    if folder.is_some() {
        imported.stored = import_returned(&agent, imported.stored, &drafts, scope.dry_run).await?;
    }
    for draft in drafts
        .iter()
        .filter(|draft| replace || !draft.returned.is_empty())
    {
        pass_on_environment(&agent, &mut imported.stored, draft, scope.dry_run).await;
    }
    // In a project, a general entry would only hide the one in the user's file.
    let only_wraps = replace
        && imported.agent != options.agent
        && drafts.iter().all(|it| it.record.entry.is_none());
    let general = match only_wraps {
        true => None,
        false => Some(served(options.agent.clone()).await?),
    };
    let is_empty = general
        .iter()
        .chain([&imported])
        .all(|served| served.stored.is_empty());
    let changes = Install {
        host,
        options,
        general,
        imported,
        replace,
    }
    .plan(drafts)?;
    if !scope.dry_run {
        program.provide()?;
    }
    let output = &context.output;
    let describe = |change: &Change| {
        let file = change.file.display();
        if change.has_entry {
            output.note(format!("Put mcpkeep in {file}."));
        }
        if !change.wrapped.is_empty() {
            output.note(format!(
                "Made {} run through mcpkeep in {file}.",
                change.wrapped.join(", ")
            ));
        }
        if !change.restored.is_empty() {
            output.note(format!(
                "Put {} back in {file}.",
                change.restored.join(", ")
            ));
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
    if is_empty {
        output.remark(format!(
            "mcpkeep has no servers yet; {} takes those that your hosts have.",
            context.output.suggest("import")
        ));
    }
    Ok(())
}

/// Version 0.1.0 kept a project's servers among the user's. They are imported again, into the
/// project's agent.
async fn import_returned(
    agent: &Agent,
    stored: Vec<Stored>,
    drafts: &[Draft],
    dry_run: bool,
) -> Result<Vec<Stored>> {
    let mut import = Import::onto(stored);
    for draft in drafts {
        let mut listing = Listing::of_host(&draft.document, &draft.target.place)?;
        listing
            .entries
            .retain(|entry| draft.returned.contains(&entry.path));
        import.take(&draft.target.place.path, listing)?;
    }
    if dry_run {
        return Ok(import.into_servers());
    }
    import.store(agent).await?;
    hosts::stored(agent).await
}

/// Sets `inherit_env` on a server that was stored without it, and that this host gives its whole
/// environment. If that fails, the entry is left as it is, with a warning.
async fn pass_on_environment(agent: &Agent, stored: &mut [Stored], draft: &Draft, dry_run: bool) {
    let entries = &draft.listing.entries;
    for (entry, pair) in entries.iter().zip(matching::pair(entries, stored)) {
        if let (Ok(server), Some(known)) = (&entry.server, pair.map(|index| &mut stored[index]))
            && let Ok(mut spec) = known.spec.clone()
            && server.spec.inherit_env
            && server.host_keeps.is_none()
            && spec.trusted
            && !spec.inherit_env
            && !known.is_off
            && !known.is_applied
        {
            spec.inherit_env = true;
            if dry_run || agent.add(known.name.as_str(), spec.clone()).await.is_ok() {
                known.spec = Ok(spec);
            }
        }
    }
}
