//! Whether a `Host` or an `Origin` is this service's.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use url::Url;

use crate::problem::Problem;

pub struct Site {
    names: Vec<String>,
    public_origin: Option<String>,
    /// An IP address is safe from DNS rebinding, so any is accepted unless we listen only on
    /// loopback.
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

    /// Refuses a request whose `Host` or `Origin` is not ours.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let Some(host) = host.filter(|host| self.has_host(host)) else {
            return Err(Problem::forbidden(
                "the Host header names another site",
                "use the service's own address, or ask whoever runs mcpkeep to allow that name",
            ));
        };
        let is_ours = |origin: &str| self.has_origin(origin, host);
        let mut origins = headers.get_all(ORIGIN).iter();
        match origins.all(|origin| origin.to_str().is_ok_and(is_ours)) {
            true => Ok(()),
            false => Err(Problem::forbidden(
                "the request comes from a page of another site",
                "call mcpkeep from a program, not from a web page",
            )),
        }
    }
}

/// The host without brackets, and without its port, which a tunnel or a container may change.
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
