//! Deciding what becomes of each entry that is imported.

use std::path::Path;

use mcpkeep::{Agent, Availability, Class, Result, ServerName, ServerSpec};
use mcpkeep_core::exposed_prefix;
use serde::Serialize;

use super::plain_http::needs_allow_http;
use super::read::{Listing, Server, Skip, fold};
use super::{Host, Stored, matching, names};

const RESTRICTING_KEYS: &str = "allow_tools deny_tools includeTools excludeTools enabled_tools \
    disabled_tools enabled disabled pin_tools writes ask_tools read_only sandboxEnabled";
const FILTER_VERBS: &str = "allow block denied deny disable enable exclude ignore include";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Imported,
    Renamed,
    AlreadyPresent,
    Skipped,
}

/// What became of one entry.
#[derive(Serialize)]
pub struct Line {
    pub file: String,
    pub host: Option<String>,
    /// Its name in the file.
    pub entry: String,
    pub outcome: Outcome,
    /// Its name in the agent.
    pub name: Option<String>,
    pub disabled: bool,
    /// Why it was skipped.
    pub reason: Option<String>,
    pub notes: Vec<String>,
}

/// The agent's servers, followed by those that are to be added.
pub struct Import {
    servers: Vec<Stored>,
    first_new: usize,
    /// Each entry's report, with its index in `servers`.
    lines: Vec<(Line, Option<usize>)>,
    /// For a new server whose name was taken: its index, and that of the last stored one in its way.
    namesakes: Vec<(usize, usize)>,
    has_bad_entry: bool,
}

impl Import {
    pub fn onto(servers: Vec<Stored>) -> Self {
        Self {
            first_new: servers.len(),
            servers,
            lines: Vec::new(),
            namesakes: Vec::new(),
            has_bad_entry: false,
        }
    }

    pub fn take(&mut self, file: &Path, listing: Listing) -> Result<()> {
        let pairs = matching::pair(&listing.entries, &self.servers);
        // An entry whose name needs no change gets that name, whatever comes before it.
        let own_names: Vec<_> = listing.entries.iter().map(|e| e.name.clone()).collect();
        for (entry, pair) in listing.entries.into_iter().zip(pairs) {
            let mut line = Line {
                file: file.display().to_string(),
                host: listing.host.map(Host::id),
                entry: entry.name,
                outcome: Outcome::Skipped,
                name: None,
                disabled: false,
                reason: None,
                notes: Vec::new(),
            };
            let server = entry.server.and_then(refuse_misspelt).map(keep_plain_http);
            let index = match (server, pair) {
                (Ok(server), Some(index)) => Some(self.join(index, &server, &mut line)),
                (Ok(server), None) => {
                    Some(self.add(server, listing.host, &own_names, &mut line)?)
                }
                (Err(Skip::NotOurs(why)), _) => {
                    line.reason = Some(why.to_owned());
                    None
                }
                (Err(Skip::Bad(why)), _) => {
                    (line.reason, self.has_bad_entry) = (Some(why), true);
                    None
                }
            };
            self.lines.push((line, index));
        }
        Ok(())
    }

    /// Merges an entry into the server that it matches. One that was stored before is never
    /// changed.
    fn join(&mut self, index: usize, server: &Server, line: &mut Line) -> usize {
        line.outcome = Outcome::AlreadyPresent;
        let known = &mut self.servers[index];
        let Ok(spec) = &mut known.spec else {
            return index;
        };
        if index >= self.first_new {
            if spec.disabled != server.spec.disabled {
                let note = "it is on in one host and off in another, so mcpkeep has it on";
                line.notes.push(note.to_owned());
            }
            matching::merge(spec, &server.spec);
            known.is_off = spec.disabled;
            line.notes.extend(notes(server));
        } else if let Some(settings) = matching::lacking(spec, server) {
            line.notes.push(format!(
                "mcpkeep's lacks this entry's {settings}; remove it and import again to take that"
            ));
        }
        index
    }

    fn add(
        &mut self,
        server: Server,
        host: Option<Host>,
        own_names: &[String],
        line: &mut Line,
    ) -> Result<usize> {
        let is_free = |name: &ServerName| {
            self.servers.iter().all(|known| known.name != *name)
                && (name.as_str() == line.entry || own_names.iter().all(|n| n != name.as_str()))
        };
        let (mut name, mut namesake) = (server.name.clone(), None);
        let numbers = (2..).map(|number: usize| number.to_string());
        for suffix in host.map(Host::id).into_iter().chain(numbers) {
            if is_free(&name) {
                break;
            }
            let mut stored = self.servers[..self.first_new].iter();
            namesake = stored.position(|known| known.name == name).or(namesake);
            name = names::usable(&line.entry, &suffix)?;
        }
        (self.namesakes).extend(namesake.map(|old| (self.servers.len(), old)));
        line.notes = notes(&server);
        if name != server.name {
            let note = format!("another server is named {}", server.name);
            line.notes.insert(0, note);
        }
        line.outcome = match name.as_str() == line.entry {
            true => Outcome::Imported,
            false => Outcome::Renamed,
        };
        self.servers.push(Stored {
            name,
            is_off: server.spec.disabled,
            is_applied: false,
            spec: Ok(server.spec),
        });
        Ok(self.servers.len() - 1)
    }

    /// An entry that has changed since its import becomes a new server, which must not allow what the
    /// old one forbade. Outside a project, only the same URL or program shows that it is that entry.
    pub async fn keep_rules(&mut self, agent: &Agent, is_project: bool) -> Result<()> {
        for &(new, old) in &self.namesakes {
            let Stored { name, spec, .. } = self.servers[old].clone();
            let (Ok(mut old), Ok(spec)) = (spec, &mut self.servers[new].spec) else {
                continue;
            };
            if !is_project && !spec.is_same_server(&old) {
                continue;
            }
            let prefix = exposed_prefix(&name);
            for patterns in [&mut old.deny_tools, &mut old.ask_tools] {
                let unprefixed = patterns.iter().filter_map(|it| it.strip_prefix(&prefix));
                patterns.extend(Vec::from_iter(unprefixed.map(str::to_owned)));
            }
            let mut tools = agent.tool_states(name.as_str()).await?;
            tools.retain(|tool| tool.availability == Availability::SwitchedOff);
            old.deny_tools
                .extend(tools.into_iter().map(|tool| tool.name));
            let before = spec.clone();
            matching::merge_rules(spec, &old);
            let lines = self.lines.iter_mut().filter(|(_, its)| *its == Some(new));
            for (line, _) in lines.filter(|_| *spec != before) {
                line.notes
                    .push(format!("it keeps the tool rules of {name}"));
            }
        }
        Ok(())
    }

    /// Stores the new servers. One that is refused does not stop the others.
    pub async fn store(&mut self, agent: &Agent) -> Result<()> {
        for (index, server) in self.servers.iter().enumerate().skip(self.first_new) {
            let spec: ServerSpec = server.spec.clone()?;
            match agent.register(server.name.as_str(), spec).await {
                Ok(_) => {}
                Err(error) if error.class() == Class::Input => {
                    self.has_bad_entry = true;
                    for (line, its) in self.lines.iter_mut().filter(|l| l.1 == Some(index)) {
                        (line.outcome, *its) = (Outcome::Skipped, None);
                        line.reason = Some(error.to_string());
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether some entry was invalid, and none gave a server.
    pub fn is_all_bad(&self) -> bool {
        self.has_bad_entry && self.lines.iter().all(|(_, index)| index.is_none())
    }

    /// The agent's servers, with the new ones.
    pub fn into_servers(self) -> Vec<Stored> {
        self.servers
    }

    pub fn into_lines(self) -> Vec<Line> {
        let finish = |(mut line, index): (Line, Option<usize>)| {
            if let Some(server) = index.map(|index| &self.servers[index]) {
                (line.name, line.disabled) = (Some(server.name.to_string()), server.is_off);
            }
            line
        };
        self.lines.into_iter().map(finish).collect()
    }
}

/// An entry with `deny_tool` for `deny_tools` would otherwise be stored with that tool switched on.
fn refuse_misspelt(server: Server) -> Result<Server, Skip> {
    match server.unknown.iter().find(|key| may_restrict(key)) {
        Some(key) => Err(Skip::Bad(format!(
            "`{key}` is not understood, and may be meant to restrict it; correct or remove that key"
        ))),
        None => Ok(server),
    }
}

fn may_restrict(key: &str) -> bool {
    let key = fold(key);
    let is_near = |known| strsim::osa_distance(&key, &fold(known)) <= 2;
    let is_filter = FILTER_VERBS.split(' ').any(|verb| {
        key == verb || key.contains(verb) && (key.contains("tool") || key.ends_with("list"))
    });
    is_filter || RESTRICTING_KEYS.split(' ').any(is_near)
}

/// Sets `allow_http` where it is needed, so that a server that worked in its host still works.
fn keep_plain_http(mut server: Server) -> Server {
    if !server.states_allow_http {
        server.spec.allow_http = needs_allow_http(&server.spec);
    }
    if server.spec.allow_http {
        let note = "`allow_http` is set: its credentials travel unencrypted, as they did before";
        server.notes.push(note.to_owned());
    }
    server
}

fn notes(server: &Server) -> Vec<String> {
    let unknown = (!server.unknown.is_empty())
        .then(|| format!("not understood: `{}`", server.unknown.join("`, `")));
    server.notes.iter().cloned().chain(unknown).collect()
}
