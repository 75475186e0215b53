//! `mcpkeep import`

use std::path::PathBuf;

use mcpkeep::hint::Worded;
use mcpkeep::text::excerpt;
use mcpkeep::{Error, Result};
use serde::Serialize;

use crate::context::Context;
use crate::error::invalid;
use crate::hosts::import::{Import, Line, Outcome};
use crate::hosts::places::{Folders, Place, project_folder};
use crate::hosts::read::Listing;
use crate::hosts::{self, Host, project};
use crate::terminal::{Exit, bold, counted, indented};

/// Take the servers that your agent hosts already have
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep import --dry-run
  mcpkeep import --from cursor
  mcpkeep import --project ~/shop
  mcpkeep import servers.json

With no argument it reads every host's user-level file. It connects nothing, and changes no host's file.
A project's file may run commands and read your variables, so name only one that you trust.")]
pub struct Args {
    /// One file in any host's dialect, or `-` for stdin
    file: Option<PathBuf>,
    /// Read only this host's files, or FILE in this host's dialect
    #[arg(long, value_name = "HOST", ignore_case = true)]
    from: Option<Host>,
    /// Read this project's servers, into an agent of its own [default: this folder]
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".", conflicts_with = "file")]
    project: Option<PathBuf>,
    /// Only say what would be imported
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default, Serialize)]
struct Report {
    entries: Vec<Line>,
    /// One for each file that could not be read.
    errors: Vec<Error>,
    /// The agent that has the servers.
    agent: String,
    dry_run: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let mut report = Report {
        dry_run: args.dry_run,
        ..Report::default()
    };
    let mut listings = Vec::new();
    let named = args.file.as_ref().map(|file| Place::named(file, args.from));
    let folder = args.project.as_deref().map(project_folder).transpose()?;
    let folder = folder.or(named.as_ref().and_then(|place| place.project.clone()));
    report.agent = project::agent_name(&context.options.agent, folder.as_deref());
    match named {
        Some(place) => listings.push((place.path.clone(), Listing::read_named(place).await?)),
        None => {
            for place in places(&args)? {
                match Listing::read(&place) {
                    Ok(listing) => listings.push((place.path, listing)),
                    Err(error) => report.errors.push(error.worded(&context.output.reader)),
                }
            }
        }
    }
    if let ([], [error]) = (&listings[..], &report.errors[..]) {
        return Err(error.clone());
    }
    let (agent, output) = (
        context.tenant().await?.agent(&report.agent)?,
        &context.output,
    );
    let mut import = Import::onto(hosts::stored(&agent).await?);
    let mut projects = Vec::new();
    for (file, mut listing) in listings {
        projects.append(&mut listing.other_projects);
        import.take(&file, listing)?;
    }
    import.keep_rules(&agent, folder.is_some()).await?;
    if !args.dry_run {
        import.store(&agent).await?;
    }
    let is_all_bad = import.is_all_bad();
    report.entries = import.into_lines();
    output.data(&report, || table(&report.entries));
    if !output.is_json() {
        conclude(context, &report, &projects);
    }
    Ok(match report.errors.is_empty() && !is_all_bad {
        true => Exit::Done,
        false => Exit::BadInput,
    })
}

/// The files that exist. A host or project that was named must have one.
fn places(args: &Args) -> Result<Vec<Place>> {
    let folders = Folders::find()?;
    let project = args.project.as_deref().map(project_folder).transpose()?;
    let hosts = args.from.as_ref().map_or(Host::all(), std::slice::from_ref);
    let places = hosts
        .iter()
        .flat_map(|host| folders.places(*host, project.as_deref()));
    // A file that two hosts read is imported once.
    let mut seen = std::collections::BTreeSet::new();
    let places = places.filter(|place| seen.insert(place.path.clone()));
    let (found, absent): (Vec<_>, Vec<_>) = places.partition(Place::exists);
    match (args.from, absent.iter().find(|place| !place.under_projects)) {
        (Some(host), Some(place)) if found.is_empty() => Err(invalid(
            format!("{host} has no file at {}", place.path.display()),
            format!(
                "if it is elsewhere, run `mcpkeep import FILE --from {}`",
                host.id()
            ),
        )),
        (Some(host), None) if found.is_empty() => Err(host.has_no_project_file()),
        _ => Ok(found),
    }
}

fn table(lines: &[Line]) -> String {
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate() {
        if index == 0 || lines[index - 1].file != line.file {
            text += &format!("{}\n", bold(indented(&line.file, 2)));
        }
        let (typed, name) = (excerpt(&line.entry, 60), line.name.as_deref());
        let outcome = match line.outcome {
            Outcome::Imported => "imported",
            Outcome::Renamed => "renamed",
            Outcome::AlreadyPresent => "already present",
            Outcome::Skipped => "skipped",
        };
        text += &format!("  {outcome:15}  {typed}");
        if let Some(name) = name.filter(|name| *name != typed) {
            text += &format!(" as {name}");
        }
        text.extend(line.disabled.then_some(" (disabled)"));
        if let Some(why) = &line.reason {
            text += &format!(": {}", excerpt(why, 400));
        }
        for note in &line.notes {
            text += &format!("\n{:21}{}", "", excerpt(note, 400));
        }
        text.push('\n');
    }
    text
}

fn conclude(context: &Context, report: &Report, projects: &[String]) {
    let output = &context.output;
    if let Some(first) = projects.first() {
        output.note(format!(
            "Left alone: the servers of {}, such as {}. {} takes one's.",
            counted(projects.len(), "project"),
            excerpt(first, 200),
            output.suggest("import --project DIR"),
        ));
    }
    for error in &report.errors {
        output.fail(error);
    }
    let (list, install) = match report.agent == context.options.agent {
        true => ("list".to_owned(), "install HOST --replace"),
        false => (
            format!("list --agent {}", report.agent),
            "install HOST --replace --project DIR",
        ),
    };
    let is_new = |line: &&Line| matches!(line.outcome, Outcome::Imported | Outcome::Renamed);
    output.note(match report.entries.iter().filter(is_new).count() {
        0 if report.entries.is_empty() => "Found no servers to import.".to_owned(),
        0 => "Nothing new to import.".to_owned(),
        _ if report.dry_run => "Nothing was changed, since this is a dry run.".to_owned(),
        count => format!(
            "Imported {}. Next, {} connects and shows which need a sign-in, and {} makes a host run them through mcpkeep.",
            counted(count, "server"),
            output.suggest(&list),
            output.suggest(install),
        ),
    });
}
