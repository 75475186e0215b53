//! Setting a cookie of ours, and finding it among others.

use http::HeaderMap;
use http::header::COOKIE;
use url::Url;

use crate::digest::digest;

pub struct Cookie {
    name: String,
    attributes: String,
}

impl Cookie {
    /// It is named after the URL, so that instances on one host do not evict each other.
    pub fn at(base_url: &str) -> Self {
        let url = Url::parse(base_url).ok();
        let path = url.as_ref().map(Url::path);
        let path = path.filter(|path| !path.contains(';')).unwrap_or("/");
        let is_https = url.as_ref().is_some_and(|url| url.scheme() == "https");
        // A browser takes a `__Host-` cookie from no sibling domain.
        let (prefix, secure) = match (is_https, path) {
            (true, "/") => ("__Host-", "; Secure"),
            (true, _) => ("__Secure-", "; Secure"),
            (false, _) => ("", ""),
        };
        Self {
            name: format!("{prefix}mcpkeep-{:08x}", digest([base_url]) >> 96),
            attributes: format!("Path={path}; HttpOnly; SameSite=Lax{secure}"),
        }
    }

    /// Another cookie with the same attributes, and a suffix on its name.
    pub fn beside(&self, suffix: &str) -> Self {
        Self {
            name: format!("{}-{suffix}", self.name),
            attributes: self.attributes.clone(),
        }
    }

    pub fn set(&self, value: &str, seconds: i64) -> String {
        let Self { name, attributes } = self;
        format!("{name}={value}; Max-Age={seconds}; {attributes}")
    }

    /// Other programs' cookies share the header, and need not be ASCII.
    pub fn values<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        let lines = headers.get_all(COOKIE).into_iter();
        lines
            .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'))
            .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
            .filter_map(|(name, value)| (name == self.name).then_some(value))
    }
}
