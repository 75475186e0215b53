//! The URLs by which OAuth knows our MCP endpoints.

use http::HeaderMap;
use http::header::HOST;
use mcpkeep_core::is_loopback;
use url::{Position, Url};

pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Far fewer URLs count as ours here than pass the check of `Host`. A server on another port could
/// otherwise name us as its issuer, and be sent tokens that work here.
#[derive(Clone)]
pub struct Resources {
    /// With no final slash. The first is the service's own URL.
    bases: Vec<String>,
}

impl Resources {
    pub fn at(base_url: &str) -> Self {
        let local = Url::parse(base_url).ok().filter(is_loopback);
        let by_name = local.map(|url| {
            let after_host = url[Position::AfterHost..].trim_end_matches('/');
            format!("{}://localhost{after_host}", url.scheme())
        });
        let bases = [base_url.to_owned()].into_iter().chain(by_name).collect();
        Self { bases }
    }

    /// The service's URL as this request's sender knows it.
    pub(crate) fn base_for(&self, headers: &HeaderMap) -> &str {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let is_named = |base: &&String| base.split('/').nth(2) == host;
        let base = self.bases.iter().find(is_named).or(self.bases.first());
        base.map_or("", String::as_str)
    }

    /// The path under the service's URL, if `resource` is there.
    pub fn path_of(&self, resource: &str) -> Option<String> {
        let url = Url::parse(resource).ok();
        let url = url.filter(|url| url.fragment().is_none())?;
        let paths = self.bases.iter();
        let mut paths = paths.filter_map(|base| url[..Position::AfterPath].strip_prefix(base));
        let path = paths.find(|path| path.is_empty() || path.starts_with('/'))?;
        Some(path.to_owned())
    }
}

#[test]
fn only_our_own_origin_and_path_are_ours() {
    let local = Resources::at("http://127.0.0.1:742");
    assert_eq!(
        local.path_of("HTTP://LocalHost:742/mcp/a").unwrap(),
        "/mcp/a"
    );
    let public = Resources::at("https://keep.test/at");
    assert_eq!(
        public.path_of("https://keep.test:443/at/mcp").unwrap(),
        "/mcp"
    );
    for other in [
        "http://127.0.0.1:7420/mcp",
        "http://127.0.0.1:742@other.test/mcp",
        "https://localhost/at/mcp",
        "https://keep.test/attic/mcp",
        "https://keep.test/at/../mcp",
        "https://keep.test/at/mcp#x",
    ] {
        assert_eq!(
            local.path_of(other).or(public.path_of(other)),
            None,
            "{other}"
        );
    }
}
