//! The general `mcpkeep` entry, which serves the servers that a host has no entry for.

use mcpkeep::Result;
use serde_json::Value;

use super::draft::Draft;
use super::launch::Launch;
use super::record::Record;
use super::{NAME, update};
use crate::error::invalid;
use crate::hosts::Host;
use crate::hosts::edit::{Editor, is_blank};
use crate::hosts::read::{is_entry, is_mcpkeep};

/// Which files get the entry. opencode merges its two files, so one is enough. Another host's files
/// are read by different versions of it, so each that exists gets the entry.
pub fn choose_files(host: Host, drafts: &[Draft]) -> Vec<usize> {
    let those = |is_wanted: &dyn Fn(&Draft) -> bool| -> Vec<usize> {
        let wanted =
            |index: &usize| drafts[*index].target.place.takes_entry && is_wanted(&drafts[*index]);
        (0..drafts.len()).filter(wanted).collect()
    };
    let has_entry = |draft: &Draft| draft.document.get(&path(host, draft)).is_some();
    let has_folder = |draft: &Draft| draft.target.place.path.with_file_name("").is_dir();
    let mut chosen = those(&|draft| draft.target.existed);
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

/// Where the entry is, or would go.
pub fn path(host: Host, draft: &Draft) -> Vec<String> {
    let newer = &draft.document.value["mcp"]["servers"];
    let is_newer = host == Host::Opencode && newer.is_object() && !is_entry(newer);
    let present = draft
        .listing
        .entries
        .iter()
        .find(|entry| entry.name == NAME);
    let new = || {
        [
            draft.section(host.sections()[usize::from(is_newer)]),
            vec![NAME.to_owned()],
        ]
        .concat()
    };
    present.map_or_else(new, |entry| entry.path.clone())
}

pub fn add(
    host: Host,
    draft: &Draft,
    launch: &Launch,
    editor: &mut Editor<'_>,
    record: &mut Record,
) -> Result<()> {
    let path = path(host, draft);
    draft.document.check_within(&path)?;
    let present = draft.document.get(&path).unwrap_or(&Value::Null);
    if !is_blank(present) && (!is_mcpkeep(present) || present.get("command").is_none()) {
        return Err(invalid(
            format!("it has an entry named {NAME} that does not run mcpkeep"),
            "rename or remove that entry",
        ));
    }
    if record.entry.is_none() && !is_blank(present) {
        record.taken.push(editor.copy(&path)?);
    }
    record.made_section = record.made_section.take().or(draft.missing_section(&path));
    update(editor, draft, &path, launch.settings(host, present))?;
    record.entry = Some(path);
    Ok(())
}
