//! The servers that a host has entries of its own for.
//!
//! A host's permission rules and tool filters name those entries. The general `mcpkeep` entry would
//! offer the same tools under other names, which no rule matches, so it leaves these servers out.

use std::collections::BTreeSet;
use std::path::Path;

use mcpkeep::{Result, ServerName};

use super::install::{NAME, Relay};
use super::places::{Folders, Place};
use super::read::{Entry, Listing};
use super::{Host, Stored, matching, names};
use crate::args::Options;

/// The names of the servers that these entries run, or share a name with.
pub fn of_entries(entries: &[Entry], stored: &[Stored], options: &Options) -> BTreeSet<ServerName> {
    let pairs = matching::pair(entries, stored).into_iter().flatten();
    let mut own: BTreeSet<_> = pairs.map(|index| stored[index].name.clone()).collect();
    for entry in entries.iter().filter(|entry| entry.name != NAME) {
        own.extend(names::usable(&entry.name, ""));
        let relay =
            Relay::of(&entry.value).filter(|relay| relay.is_for(&options.tenant, &options.agent));
        own.extend(relay.map(|relay| relay.server));
    }
    own
}

/// Those in the host's files as they are now: the user's, and those of the projects that `folder`
/// is in. A file that cannot be read gives the host no servers either.
pub fn in_files(
    host: Host,
    folder: Option<&Path>,
    stored: &[Stored],
    options: &Options,
) -> Result<BTreeSet<ServerName>> {
    let folders = Folders::find()?;
    let projects = folder.into_iter().flat_map(Path::ancestors).map(Some);
    let places = projects
        .chain([None])
        .flat_map(|project| folders.places(host, project));
    let listings = Listing::read_all(places.filter(Place::exists));
    Ok(listings
        .flat_map(|listing| of_entries(&listing.entries, stored, options))
        .collect())
}
