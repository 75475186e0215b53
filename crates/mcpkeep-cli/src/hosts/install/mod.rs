//! Putting mcpkeep in a host's file, and taking it out.
//!
//! An [`Install`] turns the [`Draft`] of each file into a [`Change`]. Every file is planned before
//! any is written. A backup always holds the file without our edits, and the record beside it says
//! what those were.

mod change;
mod diff;
mod disk;
mod draft;
mod general;
mod launch;
mod program;
mod record;
mod undo;
mod wrap;

use mcpkeep::Result;
use mcpkeep::text::excerpt;
use serde_json::{Value, json};

pub use self::change::{Change, Target, write_all};
pub use self::draft::Draft;
pub use self::launch::Launch;
use self::launch::{Settings, stdio_words};
pub use self::program::{Program, ProgramCopy};
use self::record::Record;
pub use self::undo::uninstall;
pub use self::wrap::Relay;
use super::edit::{Editor, Snippet};
use super::read::{Entry, Switches, is_mcpkeep};
use super::{Host, Stored, copies, matching, own_servers, project};
use crate::args::Options;

/// The name of the general entry in every host.
pub const NAME: &str = "mcpkeep";

/// One agent's servers, and how a host starts mcpkeep for it.
pub struct Served {
    pub agent: String,
    pub launch: Launch,
    pub stored: Vec<Stored>,
}

pub struct Install<'a> {
    pub host: Host,
    pub options: &'a Options,
    /// What the general entry serves, if there is to be one.
    pub general: Option<Served>,
    /// The agent that the host's entries were imported into.
    pub imported: Served,
    /// Whether those entries are to run through mcpkeep.
    pub replace: bool,
}

/// An entry that is to run through mcpkeep.
struct Wrap<'a> {
    entry: &'a Entry,
    server: &'a Stored,
    /// Its text, if it is in a shared file and so gets a personal copy that overrides it.
    copy: Option<Snippet>,
}

impl Install<'_> {
    pub fn plan(&self, drafts: Vec<Draft>) -> Result<Vec<Change>> {
        let personal = drafts
            .iter()
            .position(|draft| draft.target.place.under_projects);
        let mut wraps: Vec<_> = drafts.iter().map(|_| Vec::new()).collect();
        let mut warnings = vec![Vec::new(); drafts.len()];
        let mut outdated = Vec::new();
        for (index, draft) in drafts.iter().enumerate() {
            let into = personal.filter(|_| draft.target.is_shared);
            let chosen = self.choose(
                draft,
                into.map(|at| &drafts[at]),
                &mut outdated,
                &mut warnings[index],
            )?;
            wraps[into.unwrap_or(index)].extend(chosen);
        }
        let with_general = general::choose_files(self.host, &drafts);
        let mut edits = Vec::new();
        for (index, draft) in drafts.iter().enumerate() {
            let (wraps, warnings) = (&wraps[index], &mut warnings[index]);
            let general = match with_general.contains(&index) {
                true => self.general_launch(draft, &drafts, warnings)?,
                false => None,
            };
            let outdated = if personal == Some(index) {
                &outdated[..]
            } else {
                &[]
            };
            let edited = self.edit(draft, wraps, outdated, general.as_ref());
            let edited =
                edited.map_err(|error| error.context(draft.target.place.path.display()))?;
            let names = wraps.iter().map(|wrap| wrap.entry.name.clone()).collect();
            edits.push((edited, names, general.is_some()));
        }
        let mut changes = Vec::new();
        for ((draft, edit), warnings) in drafts.into_iter().zip(edits).zip(warnings) {
            let (target, ((text, record), wrapped, has_entry)) = (draft.target, edit);
            let mut change = match target.record.as_ref().filter(|_| target.is_shared) {
                Some(earlier) => {
                    let undone = undo::undo(&target, earlier)?;
                    Change::uninstall(target, undone)?
                }
                None => Change::install(target, text, record)?,
            };
            (change.wrapped, change.has_entry) = (wrapped, has_entry);
            change.warnings.extend(warnings);
            changes.push(change);
        }
        Ok(changes)
    }

    /// The entries of one file that can run through mcpkeep. The others get a warning. An
    /// earlier personal copy that no longer stands for its entry is added to `outdated`.
    fn choose<'a>(
        &'a self,
        draft: &'a Draft,
        personal: Option<&Draft>,
        outdated: &mut Vec<Vec<String>>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Wrap<'a>>> {
        let (host, stored, entries) = (self.host, &self.imported.stored, &draft.listing.entries);
        let overrides = personal.iter().flat_map(|draft| &draft.listing.entries);
        let is_committed = draft.target.is_shared && personal.is_none();
        let folder = personal.and(draft.target.place.project.as_deref());
        let obstacle = (is_committed.then(|| COMMITTED.to_owned()))
            .or(folder
                .is_some_and(project::has_worktrees)
                .then(|| WORKTREES.to_owned()))
            .or(self.imported.launch.obstacle(host));
        let mut wraps = Vec::new();
        for (entry, pair) in entries.iter().zip(matching::pair(entries, stored)) {
            let is_asked = self.replace || draft.returned.contains(&entry.path);
            let earlier = overrides.clone().find(|other| other.name == entry.name);
            let is_overridden = personal
                .zip(earlier)
                .is_some_and(|(file, it)| !file.is_copy(it));
            if !is_asked || is_overridden || entry.name == NAME || is_mcpkeep(&entry.value) {
                continue;
            }
            // The switch names the shared file's entry, and would not hold for a personal copy.
            let is_off =
                personal.is_some() && entry.server.as_ref().is_ok_and(|it| it.spec.disabled);
            let why = obstacle
                .clone()
                .or(is_off.then(|| "it is switched off".to_owned()));
            let (known, agent) = (pair.map(|at| &stored[at]), &self.imported.agent);
            warnings.extend(known.and_then(|it| wrap::stored_filter(host, entry, it, agent)));
            let chosen = why.map_or_else(|| wrap::stand_in(entry, known), Err);
            if let Some(earlier) = earlier {
                let relay = Relay::of(&earlier.value).zip(chosen.as_ref().ok());
                let is_current = stdio_words(&earlier.value).any(|it| it == copies::option(entry));
                if is_current && relay.is_some_and(|(relay, server)| relay.server == server.name) {
                    continue;
                }
                outdated.push(earlier.path.clone());
            }
            match chosen {
                Ok(server) => {
                    let copy = personal
                        .map(|_| draft.editor().copy(&entry.path))
                        .transpose()?;
                    wraps.push(Wrap {
                        entry,
                        server,
                        copy,
                    });
                }
                Err(why) => {
                    let name = excerpt(&entry.name, 60);
                    warnings.push(format!("{name} stays as it is in {host}: {why}"));
                }
            }
        }
        Ok(wraps)
    }

    fn general_launch(
        &self,
        draft: &Draft,
        all: &[Draft],
        warnings: &mut Vec<String>,
    ) -> Result<Option<Launch>> {
        let (host, Some(Served { launch, stored, .. })) = (self.host, &self.general) else {
            return Ok(None);
        };
        if draft.target.is_shared {
            warnings.push(format!(
                "{} gets no {NAME} entry: {COMMITTED}",
                draft.target.place.path.display()
            ));
            return Ok(None);
        }
        let mut own = own_servers::in_files(host, None, stored, self.options)?;
        for draft in all {
            own.extend(own_servers::of_entries(
                &draft.listing.entries,
                stored,
                self.options,
            ));
        }
        let present = draft.document.get(&general::path(host, draft));
        let launch = launch.general(host, stored, &own, present.unwrap_or(&Value::Null));
        warnings.extend(launch.warning(host));
        if Switches::read(&draft.document, &draft.target.place)?.is_off(NAME) {
            warnings.push(format!(
                "{host}'s settings switch {NAME} off; allow it there"
            ));
        }
        Ok(Some(launch))
    }

    fn edit(
        &self,
        draft: &Draft,
        wraps: &[Wrap<'_>],
        outdated: &[Vec<String>],
        general: Option<&Launch>,
    ) -> Result<(String, Record)> {
        let (
            host,
            Served {
                agent,
                launch,
                stored,
            },
        ) = (self.host, &self.imported);
        let mut record = draft.record.clone();
        // A pasted entry is only text, so the file is parsed again before its keys are edited.
        let mut editor = draft.editor();
        for path in outdated {
            editor.remove(path)?;
        }
        record.wrapped.retain(|path| !outdated.contains(path));
        let mut paths = Vec::new();
        for Wrap { entry, copy, .. } in wraps {
            let mut path = entry.path.clone();
            if let Some(copy) = copy {
                path = [draft.section(host.sections()[0]), vec![entry.name.clone()]].concat();
                record.made_section = record.made_section.or(draft.missing_section(&path));
                editor.paste(&Snippet {
                    path: path.clone(),
                    index: usize::MAX,
                    text: copy.text.clone(),
                })?;
            }
            record.taken.retain(|earlier| earlier.path != path);
            record
                .taken
                .extend(copy.is_none().then(|| editor.copy(&path)).transpose()?);
            record.wrapped.retain(|earlier| *earlier != path);
            record.wrapped.push(path.clone());
            paths.push(path);
        }
        let (text, syntax) = (editor.finish()?, draft.target.syntax());
        let document = super::document::Document::parse(&text, syntax)?;
        let mut editor = Editor::new(&text, &document, syntax);
        for (
            Wrap {
                entry,
                server,
                copy,
            },
            path,
        ) in wraps.iter().zip(paths)
        {
            let mut args = vec!["stdio".to_owned()];
            args.extend(copy.is_some().then(|| copies::option(entry)));
            // `codex -c` can set a value in an entry's `env`, and then it is mcpkeep that gets it.
            let is_local = server.spec.as_ref().is_ok_and(|it| it.command.is_some());
            args.extend((host == Host::Codex && is_local).then(|| "--pass-env".to_owned()));
            let settings = launch.only(server).settings(host, &json!({"args": args}));
            wrap::relaunch(&mut editor, &path, &entry.value, &settings)?;
        }
        // An entry that was wrapped before may need a new path or variable.
        for entry in
            draft.listing.entries.iter().filter(|entry| {
                record.wrapped.contains(&entry.path) && !outdated.contains(&entry.path)
            })
        {
            let relay =
                Relay::of(&entry.value).filter(|relay| relay.is_for(&self.options.tenant, agent));
            if let Some(server) =
                relay.and_then(|relay| stored.iter().find(|it| it.name == relay.server))
            {
                update(
                    &mut editor,
                    draft,
                    &entry.path,
                    launch.only(server).settings(host, &entry.value),
                )?;
            }
        }
        if let Some(launch) = general {
            general::add(host, draft, launch, &mut editor, &mut record)?;
        }
        Ok((editor.finish()?, record))
    }
}

const COMMITTED: &str = "Git does not ignore that file, and teammates may not have mcpkeep";
const WORKTREES: &str =
    "a personal copy would also override the .mcp.json of the repository's other worktrees";

/// Writes those of an entry's settings that differ.
fn update(
    editor: &mut Editor<'_>,
    draft: &Draft,
    entry: &[String],
    settings: Settings,
) -> Result<()> {
    for (keys, value) in settings {
        let path = [entry, &keys].concat();
        if draft.document.get(&path) != Some(&value) {
            editor.set(&path, &value)?;
        }
    }
    Ok(())
}
