//! Putting mcpkeep in a host's file, and taking it out.
//!
//! Every file is planned before any is written. A backup always holds the file without our edits,
//! and the record beside it says what those were.

mod change;
mod diff;
mod disk;
mod launch;
mod record;
mod undo;

use mcpkeep::Result;
use mcpkeep::text::excerpt;
use serde_json::Value;

pub use self::change::{Change, Target, write_all};
pub use self::launch::Launch;
use self::record::Record;
pub use self::undo::uninstall;
use super::edit::{Editor, is_blank};
use super::read::{Entry, Listing, Skip, Switches, is_entry, is_mcpkeep};
use super::{Host, Stored, matching};
use crate::error::invalid;

/// Our name in every host.
const NAME: &str = "mcpkeep";

/// Plans the edits to a host's files. `replace` also takes out the entries that `stored` has.
pub fn install(
    host: Host,
    targets: Vec<Target>,
    launch: &Launch,
    stored: &[Stored],
    replace: bool,
) -> Result<Vec<Change>> {
    let chosen = choose(host, &targets);
    let changes = targets.into_iter().enumerate().map(|(index, target)| {
        let path = target.place.path.clone();
        let launch = chosen.contains(&index).then_some(launch);
        plan(host, target, launch, stored, replace).map_err(|error| error.context(path.display()))
    });
    changes.collect()
}

/// Which files get our entry. opencode merges its two files, so one is enough. Another host's files
/// are read by different versions of it, so each that exists gets the entry.
fn choose(host: Host, targets: &[Target]) -> Vec<usize> {
    let those = |is_wanted: &dyn Fn(&Target) -> bool| -> Vec<usize> {
        let wanted =
            |index: &usize| targets[*index].place.takes_entry && is_wanted(&targets[*index]);
        (0..targets.len()).filter(wanted).collect()
    };
    let has_entry = |target: &Target| our_path(host, target).is_some();
    let has_folder = |target: &Target| target.place.path.with_file_name("").is_dir();
    let mut chosen = those(&|target| target.existed);
    if host == Host::Opencode || chosen.is_empty() {
        let preferred = [
            those(&has_entry),
            chosen,
            those(&has_folder),
            those(&|_| true),
        ];
        chosen = preferred.into_iter().flatten().take(1).collect();
    }
    chosen
}

fn plan(
    host: Host,
    target: Target,
    launch: Option<&Launch>,
    stored: &[Stored],
    replace: bool,
) -> Result<Change> {
    let listing = Listing::of_host(&target.document, &target.place)?;
    let mut record = target.record.clone().unwrap_or_default();
    let mut editor = target.editor();
    let (mut warnings, mut removed, mut doubled) = (Vec::new(), Vec::new(), Vec::new());
    let pairs = matching::pair(&listing.entries, stored);
    for (entry, pair) in listing.entries.iter().zip(pairs) {
        let name = excerpt(&entry.name, 60);
        match (pair, why_kept(entry, pair.map(|index| &stored[index]))) {
            (Some(_), None) if replace => removed.push(entry),
            (_, Some(why)) if replace => warnings.push(format!("{name} stays in {host}: {why}")),
            (Some(_), None) if entry.server.as_ref().is_ok_and(|s| !s.spec.disabled) => {
                doubled.push(name);
            }
            _ => {}
        }
    }
    if !doubled.is_empty() {
        warnings.push(format!(
            "{host} also has its own {}, whose tools will appear twice; --replace takes those out",
            doubled.join(", ")
        ));
    }
    for entry in &removed {
        record.taken.retain(|earlier| earlier.path != entry.path);
        record.taken.push(editor.copy(&entry.path)?);
    }
    if let Some(launch) = launch {
        add_entry(host, &target, &listing, launch, &mut editor, &mut record)?;
        if Switches::read(&target.document, &target.place)?.is_off(NAME) {
            warnings.push(format!(
                "{host}'s settings switch {NAME} off; allow it there"
            ));
        }
    }
    for entry in &removed {
        editor.remove(&entry.path)?;
    }
    let after = editor.finish()?;
    let mut change = Change::install(target, after, record)?;
    change.removed = removed.iter().map(|entry| entry.name.clone()).collect();
    (change.has_entry, change.warnings) = (launch.is_some(), warnings);
    Ok(change)
}

/// Why taking the entry out would lose something. Our own entry is neither kept nor taken.
fn why_kept(entry: &Entry, stored: Option<&Stored>) -> Option<String> {
    let (server, stored) = match (&entry.server, stored) {
        _ if entry.name == NAME => return None,
        (Ok(server), Some(stored)) => (server, stored),
        (Ok(_), None) => return Some("it is not imported, or has changed since".to_owned()),
        (Err(Skip::NotOurs(why)), _) => return Some((*why).to_owned()),
        (Err(Skip::Bad(why)), _) => return Some(why.clone()),
    };
    let lacking = matching::lacking(stored.spec.as_ref().ok()?, &server.spec);
    let is_off_here = stored.is_off && !server.spec.disabled;
    (server.host_keeps.clone())
        .or(lacking.map(|settings| format!("mcpkeep's lacks its {settings}")))
        .or(is_off_here.then(|| "it is disabled in mcpkeep".to_owned()))
}

/// Where our entry is, if the file has one.
fn our_path(host: Host, target: &Target) -> Option<Vec<String>> {
    let sections = host.sections().iter().copied();
    let bare = target.place.path.ends_with(".mcp.json").then_some(&[][..]);
    let mut paths = sections.chain(bare).map(|keys| keys_to(keys, NAME));
    paths.find(|path| target.document.get(path).is_some())
}

fn keys_to(section: &[&str], name: &str) -> Vec<String> {
    let keys = section.iter().chain([&name]);
    keys.map(|key| (*key).to_owned()).collect()
}

fn add_entry(
    host: Host,
    target: &Target,
    listing: &Listing,
    launch: &Launch,
    editor: &mut Editor<'_>,
    record: &mut Record,
) -> Result<()> {
    let document = &target.document;
    let newer = &document.value["mcp"]["servers"];
    let section = match host {
        Host::Opencode if newer.is_object() && !is_entry(newer) => host.sections()[1],
        _ if listing.entries.iter().any(|entry| entry.path.len() == 1) => &[],
        _ => host.sections()[0],
    };
    let path = our_path(host, target).unwrap_or_else(|| keys_to(section, NAME));
    document.check_within(&path)?;
    let present = document.get(&path).unwrap_or(&Value::Null);
    if !is_blank(present) && (!is_mcpkeep(present) || present.get("command").is_none()) {
        return Err(invalid(
            format!("it has an entry named {NAME} that does not run mcpkeep"),
            "rename or remove that entry",
        ));
    }
    if record.entry.is_none() && !is_blank(present) {
        record.taken.push(editor.copy(&path)?);
    }
    let missing = (1..path.len()).find(|depth| document.get(&path[..*depth]).is_none());
    if record.made_section.is_none() {
        record.made_section = missing.map(|depth| path[..depth].to_vec());
    }
    for (keys, value) in launch.settings(host, present) {
        let path: Vec<_> = path.iter().cloned().chain(keys).collect();
        if document.get(&path) != Some(&value) {
            editor.set(&path, &value)?;
        }
    }
    record.entry = Some(path);
    Ok(())
}
