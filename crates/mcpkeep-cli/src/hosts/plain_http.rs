//! Entries whose host sends their credentials over plain HTTP.

use mcpkeep::{OAuthSettings, ServerSpec, Url};
use mcpkeep_core::sensitive;
use mcpkeep_wire::http::looks_public;

/// Whether the entry may work only with `allow_http`. An import contacts nothing, so the host's
/// name is judged by its look.
pub fn needs_allow_http(spec: &ServerSpec) -> bool {
    let url = spec.url.as_deref().unwrap_or_default();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let has_credentials = spec.allow_http
        || !spec.headers.is_empty()
        || spec.oauth != OAuthSettings::default()
        || sensitive::url_has_credential(url);
    let host = rest.split(['/', '?', ':']).next().unwrap_or_default();
    // A variable may stand for the port, or for any host.
    let parsed = Url::parse(url).or_else(|_| Url::parse(&format!("http://{host}")));
    let may_be_public = host.contains("${") || parsed.is_ok_and(|url| looks_public(&url));
    scheme.eq_ignore_ascii_case("http") && has_credentials && may_be_public
}
