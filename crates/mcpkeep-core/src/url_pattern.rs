//! Patterns for URLs, in which a wildcard cannot reach from the host into the path.

use url::{Position, Url};
use wildmatch::WildMatch;

/// `scheme://host[:port][/path]`, with `*` in any part.
pub(crate) struct UrlPattern {
    scheme: String,
    authority: String,
    path: String,
}

impl UrlPattern {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (scheme, authority) = (scheme.to_ascii_lowercase(), authority.to_ascii_lowercase());
        let default_port = match scheme.as_str() {
            "https" => ":443",
            "http" => ":80",
            _ => return None,
        };
        let is_plain = |c: char| c.is_ascii_graphic() && !"?#\\".contains(c);
        let after_host = authority.rsplit(']').next().unwrap_or_default();
        let port = after_host.split_once(':').map(|(_, port)| port);
        let is_port =
            |port: &str| !port.is_empty() && port.chars().all(|c| matches!(c, '0'..='9' | '*'));
        let is_valid =
            !authority.is_empty() && !authority.contains(['@', ',']) && port.is_none_or(is_port);
        (is_valid && rest.chars().all(is_plain)).then(|| Self {
            scheme,
            authority: match authority.contains(':') && !authority.ends_with(']') {
                true => authority,
                false => authority + default_port,
            },
            path: path.trim_end_matches('/').to_owned(),
        })
    }

    /// A path also matches those below it. The query is ignored.
    pub fn matches(&self, url: &Url) -> bool {
        let host = &url[Position::BeforeHost..Position::AfterHost];
        let authority = format!("{host}:{}", url.port_or_known_default().unwrap_or(0));
        url.scheme() == self.scheme
            && WildMatch::new(&self.authority).matches(&authority)
            && self.matches_path(url.path())
    }

    fn matches_path(&self, path: &str) -> bool {
        // Some servers read these as the end of a segment, and would then follow a `..` before it.
        let lower = path.to_ascii_lowercase();
        let is_plain = !["%2f", "%5c", ";"].iter().any(|it| lower.contains(it));
        matches!(self.path.as_str(), "" | "/*")
            || is_plain && WildMatch::new(&format!("{}/*", self.path)).matches(&format!("{path}/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_matched_by_itself() {
        for (pattern, allowed, refused) in [
            (
                "https://*.a.test/*",
                "https://x.a.test",
                "https://b.test/.a.test/",
            ),
            (
                "https://*.a.test",
                "https://x.y.a.test/mcp",
                "https://b.test/?.a.test",
            ),
            (
                "https://A.test:443",
                "https://a.test/mcp?x",
                "https://a.test.b.test",
            ),
            (
                "https://a.test",
                "https://A.TEST:443/",
                "https://a.test:8443/",
            ),
            ("https://a.test", "https://a.test/a;b", "http://a.test/"),
            (
                "https://a.test/mcp/",
                "https://a.test/mcp",
                "https://a.test/mcp2",
            ),
            (
                "https://a.test/mcp",
                "https://a.test/mcp/x",
                "https://a.test/mcp/%2e%2e/x",
            ),
            (
                "https://a.test/t/*",
                "https://a.test/t/1/mcp",
                "https://a.test/t/..%2Fx",
            ),
            ("http://[::1]:*", "http://[::1]:7/", "http://[::2]:7/"),
            ("http://[::1]", "http://[::1]/", "http://[::1]:7/"),
        ] {
            let matches = |url| {
                UrlPattern::parse(pattern)
                    .unwrap()
                    .matches(&Url::parse(url).unwrap())
            };
            assert!(matches(allowed) && !matches(refused), "{pattern}");
        }
    }

    #[test]
    fn what_could_never_match_is_no_pattern() {
        for text in [
            "a.test",
            "*",
            "ftp://a",
            "https://",
            "https://a/?x",
            "https://u@a",
            "https://é",
            "https://a.test:abc",
            "https://a.test,https://b.test",
        ] {
            assert!(UrlPattern::parse(text).is_none(), "{text}");
        }
    }
}
