//! `NO_PROXY`, which has no standard, in the spellings that curl, Go, Python and Windows take.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};
use wildmatch::WildMatch;

/// The hosts that are reached without the proxy.
#[derive(Default)]
pub(super) struct NoProxy(Vec<(Hosts, Option<u16>)>);

enum Hosts {
    All,
    Range(IpNet),
    /// `10.1.*`, which must not match the name `10.1.example.com`.
    AddressPattern(WildMatch),
    NamePattern(WildMatch),
    /// A name and all below it.
    Domain(String),
    /// `<local>`: names without a dot.
    SingleLabel,
}

impl NoProxy {
    pub fn parse(list: &str) -> Self {
        let list = list.to_lowercase();
        let entries = list.split(|c: char| c.is_whitespace() || ",;\"'".contains(c));
        Self(entries.filter(|e| !e.is_empty()).map(entry).collect())
    }

    pub fn covers(&self, url: &Url) -> bool {
        let (name, address) = match url.host() {
            Some(Host::Domain(name)) => (Some(name.trim_end_matches('.')), None),
            Some(Host::Ipv4(address)) => (None, Some(IpAddr::from(address))),
            Some(Host::Ipv6(address)) => (None, Some(IpAddr::from(address))),
            None => (None, None),
        };
        let has_host = |hosts: &Hosts| match (hosts, name, address) {
            (Hosts::All, ..) => true,
            (Hosts::Range(range), _, Some(address)) => range.contains(&address),
            (Hosts::AddressPattern(pattern), _, Some(address)) => {
                pattern.matches(&address.to_string())
            }
            (Hosts::NamePattern(pattern), Some(name), _) => pattern.matches(name),
            (Hosts::Domain(domain), Some(name), _) => name
                .strip_suffix(domain)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            (Hosts::SingleLabel, Some(name), _) => !name.contains('.'),
            _ => false,
        };
        self.0.iter().any(|(hosts, port)| {
            (port.is_none() || *port == url.port_or_known_default()) && has_host(hosts)
        })
    }
}

fn entry(text: &str) -> (Hosts, Option<u16>) {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let text = text.trim_end_matches('/');
    // The last group of a bare IPv6 address looks like a port.
    let with_port = text
        .rsplit_once(':')
        .filter(|(host, _)| host.ends_with(']') || !host.contains(':'))
        .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
    let (host, port) = with_port.unwrap_or((text, None));
    (hosts(host), port)
}

fn hosts(text: &str) -> Hosts {
    let text = text.replace(['[', ']'], "");
    let address = || text.parse::<IpAddr>().map(IpNet::from);
    if let Ok(range) = text.parse().or_else(|_| address()) {
        return Hosts::Range(range);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || ".*".contains(c);
    match text.trim_matches('.') {
        "*" => Hosts::All,
        "<local>" => Hosts::SingleLabel,
        pattern if pattern.chars().all(is_numeric) => {
            Hosts::AddressPattern(WildMatch::new(pattern))
        }
        pattern if pattern.contains('*') => Hosts::NamePattern(WildMatch::new(pattern)),
        domain => Hosts::Domain(domain.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_common_spelling_covers_its_hosts_and_no_others() {
        for (list, covered, other) in [
            ("*.corp.test", "a.b.corp.test", "notcorp.test"),
            (".corp.test", "corp.test", "notcorp.test"),
            ("CORP.test.", "a.corp.test.", "corp.test.example"),
            ("a.test b.test;c.test", "b.test", "d.test"),
            ("a.test:8443", "a.test:8443", "a.test"),
            ("https://a.test/", "a.test", "b.test"),
            ("10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
            ("10.1.*", "10.1.2.3", "10.1.a.test"),
            ("10.1.2.3:443", "10.1.2.3", "10.1.2.3:444"),
            ("fd00::1", "[fd00::1]", "[fd00::2]"),
            ("[fd00::1]:444", "[fd00::1]:444", "[fd00::1]"),
            ("fd00::/8", "[fd00::1]", "[2001:db8::1]"),
            ("<local>", "wiki", "wiki.test"),
            ("*:444", "10.1.2.3:444", "10.1.2.3"),
            (",.,a.test", "a.test", "b.test."),
        ] {
            let url = |host| Url::parse(&format!("https://{host}")).unwrap();
            let found = [covered, other].map(|host| NoProxy::parse(list).covers(&url(host)));
            assert_eq!(found, [true, false], "{list}");
        }
    }
}
