//! Matching hosts' entries with stored servers, and merging them.

use std::collections::BTreeMap;

use mcpkeep::{OAuthSettings, Secret, ServerSpec, Transport};

use super::Stored;
use super::plain_http::needs_allow_http;
use super::read::{Entry, Server};
use crate::args::spec::extend_unique;

/// For each entry of one file, the index of the known server that it matches.
///
/// A server stands for only one entry of a file: two names for one URL are two accounts.
pub fn pair(entries: &[Entry], known: &[Stored]) -> Vec<Option<usize>> {
    let mut pairs = vec![None; entries.len()];
    let mut is_taken = vec![false; known.len()];
    for by_name in [true, false] {
        for (entry, pair) in entries.iter().zip(&mut pairs) {
            let (Ok(server), None) = (&entry.server, *pair) else {
                continue;
            };
            *pair = known.iter().enumerate().position(|(index, stored)| {
                !is_taken[index]
                    && (!by_name || stored.name == server.name)
                    && stored
                        .spec
                        .as_ref()
                        .is_ok_and(|spec| is_same(spec, &server.spec))
            });
            pair.iter().for_each(|index| is_taken[*index] = true);
        }
    }
    pairs
}

/// Whether both reach the same thing with the same credentials.
fn is_same(a: &ServerSpec, b: &ServerSpec) -> bool {
    fn url(spec: &ServerSpec) -> Option<&str> {
        Some(spec.url.as_ref()?.trim_end_matches('/'))
    }
    fn args(spec: &ServerSpec) -> &[String] {
        match (spec.command.as_deref(), &spec.args[..]) {
            (Some("npx"), [yes, rest @ ..]) if yes == "-y" || yes == "--yes" => rest,
            (_, args) => args,
        }
    }
    fn headers(spec: &ServerSpec) -> BTreeMap<String, &Secret> {
        let headers = spec.headers.iter();
        headers.map(|(k, v)| (k.to_ascii_lowercase(), v)).collect()
    }
    let plain = OAuthSettings::default();
    (url(a), &a.command, args(a), &a.cwd) == (url(b), &b.command, args(b), &b.cwd)
        && (&a.env, &a.account, &a.in_process) == (&b.env, &b.account, &b.in_process)
        && (&a.client_cert, &a.client_key) == (&b.client_cert, &b.client_key)
        && headers(a) == headers(b)
        && (a.oauth == b.oauth || a.oauth == plain || b.oauth == plain)
}

/// Gives `kept` the options of the same server in another file. It is on if either is.
pub fn merge(kept: &mut ServerSpec, other: &ServerSpec) {
    merge_rules(kept, other);
    let longest = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
    kept.timeout = longest(kept.timeout, other.timeout);
    kept.startup_timeout = longest(kept.startup_timeout, other.startup_timeout);
    kept.disabled &= other.disabled;
    kept.allow_http |= other.allow_http;
    kept.inherit_env |= other.inherit_env;
    if kept.transport == Transport::Auto {
        kept.transport = other.transport;
    }
    if kept.oauth == OAuthSettings::default() {
        kept.oauth = other.oauth.clone();
    }
}

pub fn merge_rules(kept: &mut ServerSpec, other: &ServerSpec) {
    extend_unique(&mut kept.allow_tools, &other.allow_tools);
    extend_unique(&mut kept.deny_tools, &other.deny_tools);
    extend_unique(&mut kept.ask_tools, &other.ask_tools);
    if other.writes > kept.writes {
        (kept.writes, kept.read_tools) = (other.writes, other.read_tools.clone());
    }
    kept.pin_tools |= other.pin_tools;
}

/// The settings that an entry has, and the same server in the store does not.
pub fn lacking(stored: &ServerSpec, server: &Server) -> Option<String> {
    let entry = &server.spec;
    let denies_more = entry.deny_tools.iter().any(|tool| stored.allows_tool(tool));
    let allows_fewer = !entry.allow_tools.is_empty() && stored.allow_tools.is_empty();
    let asks_more = entry
        .ask_tools
        .iter()
        .any(|tool| !stored.ask_tools.contains(tool));
    let needs_http = needs_allow_http(entry) && !stored.allow_http;
    let has_oauth = entry.oauth != stored.oauth && entry.oauth != OAuthSettings::default();
    let waits_longer = (entry.timeout.is_some() && entry.call_deadline() > stored.call_deadline())
        || (stored.timeout.is_some() && server.host_timeout > stored.timeout);
    let names = [
        (denies_more || allows_fewer).then_some("tool filter"),
        (asks_more || entry.writes > stored.writes).then_some("rules for writes"),
        needs_http.then_some("use of plain HTTP"),
        has_oauth.then_some("OAuth settings"),
        waits_longer.then_some("time-out"),
    ];
    let names: Vec<_> = names.into_iter().flatten().collect();
    (!names.is_empty()).then(|| names.join(" and "))
}
