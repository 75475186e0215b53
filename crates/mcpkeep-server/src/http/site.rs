//! Whether a `Host` or an `Origin` is this service's.

use std::net::IpAddr;

use url::Url;

pub(super) struct Site {
    names: Vec<String>,
    public_origin: Option<String>,
    /// An address cannot be rebound as a name can, but it has to be one that we could be at.
    takes_any_address: bool,
}

impl Site {
    pub fn new(public_url: Option<&Url>, allowed_hosts: &[String], listen: IpAddr) -> Self {
        let public_name = public_url.and_then(Url::host_str);
        let allowed = allowed_hosts.iter().map(|host| name_in(host));
        let names = allowed.chain(public_name.map(name_in)).chain(["localhost"]);
        Self {
            names: names.map(str::to_owned).collect(),
            public_origin: public_url.map(|url| url.origin().ascii_serialization()),
            takes_any_address: !listen.is_loopback(),
        }
    }

    pub fn has_host(&self, host: &str) -> bool {
        let name = name_in(host);
        let is_our_address = |address: IpAddr| self.takes_any_address || address.is_loopback();
        let mut names = self.names.iter();
        name.parse().is_ok_and(is_our_address) || names.any(|ours| ours.eq_ignore_ascii_case(name))
    }

    pub fn has_origin(&self, origin: &str, host: &str) -> bool {
        let authority = origin
            .strip_prefix("http://")
            .or(origin.strip_prefix("https://"));
        authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
            || self.public_origin.as_deref() == Some(origin)
    }
}

/// Without the port, which a tunnel or a container changes, and without brackets.
fn name_in(host: &str) -> &str {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    };
    let inside = name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'));
    inside.unwrap_or(name)
}
