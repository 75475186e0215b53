//! What has to change to make an agent's applied servers equal to a desired set.

use std::collections::BTreeMap;

use crate::hint::Action;
use crate::text::excerpt;
use crate::{Code, Error, Result, ServerName, ServerSpec, Source, hint};

const MAX_ENTRIES_NAMED: usize = 50;

/// A server that the agent has now.
#[derive(Debug, Clone)]
pub struct Present {
    /// Who put it there.
    pub source: Source,
    /// `None` if its row cannot be read.
    pub spec: Option<ServerSpec>,
}

/// The names to act on, each in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diff {
    /// Desired, and not present.
    pub added: Vec<ServerName>,
    /// Desired in another form than the present one.
    pub changed: Vec<ServerName>,
    /// Present, managed by this reconcile, and not desired.
    pub removed: Vec<ServerName>,
}

/// Compares the present servers with the desired ones. Without `prune`, a server that a person or
/// the model added is left alone, and using its name is an error. With `prune` it is removed or
/// taken over.
pub fn diff(
    present: &BTreeMap<ServerName, Present>,
    desired: &BTreeMap<ServerName, ServerSpec>,
    prune: bool,
) -> Result<Diff> {
    let is_ours = |server: &Present| prune || server.source == Source::Applied;
    let (mut diff, mut clashes) = (Diff::default(), Vec::new());
    for (name, spec) in desired {
        match present.get(name) {
            None => diff.added.push(name.clone()),
            Some(server) if !is_ours(server) => {
                let how = match server.source {
                    Source::Catalog => "enabled from the catalog",
                    _ => "added manually",
                };
                clashes.push((name.to_string(), format!("a server of that name was {how}")));
            }
            Some(server)
                if server.source == Source::Applied && server.spec.as_ref() == Some(spec) => {}
            Some(_) => diff.changed.push(name.clone()),
        }
    }
    let undesired = present
        .iter()
        .filter(|(name, server)| is_ours(server) && !desired.contains_key(*name));
    diff.removed = undesired.map(|(name, _)| name.clone()).collect();
    let hint = hint!["rename the entry, or remove that server"]
        .or(hint![Action::Prune, " to take it over"]);
    refusal(Code::ServerExists, &clashes).map_or(Ok(diff), |error| Err(error.with_hint(hint)))
}

/// One error that names each bad entry and what is wrong with it, if there are any.
pub fn refusal(code: Code, entries: &[(String, String)]) -> Option<Error> {
    let line = |(name, why): &(String, String)| {
        // Someone may have given a URL as the name, and a URL may contain a key.
        let name = name.split(['?', '#']).next().unwrap_or_default();
        let name = name
            .rsplit('@')
            .next()
            .filter(|_| name.contains("://"))
            .unwrap_or(name);
        format!("\n  `{}`: {}", excerpt(name, 60), excerpt(why, 400))
    };
    let mut message: String = entries.iter().take(MAX_ENTRIES_NAMED).map(line).collect();
    if entries.len() > MAX_ENTRIES_NAMED {
        message += &format!("\n  and {} more", entries.len() - MAX_ENTRIES_NAMED);
    }
    (!entries.is_empty())
        .then(|| Error::new(code, format!("nothing was changed, because of:{message}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> ServerName {
        ServerName::new(text).unwrap()
    }

    fn present() -> BTreeMap<ServerName, Present> {
        let sources = [
            ("same", Source::Applied),
            ("moved", Source::Applied),
            ("gone", Source::Applied),
            ("mine", Source::Manual),
            ("models", Source::Catalog),
        ];
        sources
            .map(|(text, source)| {
                (
                    name(text),
                    Present {
                        source,
                        spec: Some(ServerSpec::remote("https://a")),
                    },
                )
            })
            .into()
    }

    fn desired(entries: &[(&str, &str)]) -> BTreeMap<ServerName, ServerSpec> {
        entries
            .iter()
            .map(|(text, url)| (name(text), ServerSpec::remote(*url)))
            .collect()
    }

    #[test]
    fn only_applied_servers_are_touched() {
        let desired = desired(&[
            ("same", "https://a"),
            ("moved", "https://b"),
            ("new", "https://a"),
        ]);
        let expected = Diff {
            added: vec![name("new")],
            changed: vec![name("moved")],
            removed: vec![name("gone")],
        };
        assert_eq!(diff(&present(), &desired, false).unwrap(), expected);
    }

    #[test]
    fn a_clash_names_each_entry_unless_told_to_prune() {
        let desired = desired(&[("mine", "https://a"), ("models", "https://a")]);
        let message = diff(&present(), &desired, false).unwrap_err().to_string();
        assert!(
            message.contains("`mine`: a server of that name was added manually")
                && message.contains("`models`"),
            "{message}"
        );
        assert_eq!(
            diff(&present(), &desired, true).unwrap().changed,
            [name("mine"), name("models")]
        );
    }
}
