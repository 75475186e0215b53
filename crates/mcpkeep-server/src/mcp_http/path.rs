//! `/mcp`, `/mcp/{agent}` and `/mcp/{agent}/{server}`.

use std::borrow::Cow;
use std::str::Utf8Error;

use percent_encoding::percent_decode_str;

pub struct Names<'a> {
    pub agent: Option<Cow<'a, str>>,
    pub server: Option<Cow<'a, str>>,
}

/// The agent and server segments, still percent-encoded, if this is an MCP path.
fn segments(path: &str) -> Option<[Option<&str>; 2]> {
    let rest = path.strip_prefix("/mcp")?;
    if matches!(rest, "" | "/") {
        return Some([None, None]);
    }
    let mut segments = rest.strip_prefix('/')?.split('/');
    let named = [segments.next(), segments.next()];
    (segments.next().is_none() && !named.contains(&Some(""))).then_some(named)
}

pub fn is_ours(path: &str) -> bool {
    segments(path).is_some()
}

impl<'a> Names<'a> {
    pub fn in_path(path: &'a str) -> Result<Self, Utf8Error> {
        let decode = |segment: Option<&'a str>| {
            let name = segment.map(|segment| percent_decode_str(segment).decode_utf8());
            name.transpose()
        };
        let [agent, server] = segments(path).unwrap_or_default();
        Ok(Self {
            agent: decode(agent)?,
            server: decode(server)?,
        })
    }
}

#[test]
fn a_path_names_an_agent_and_a_server_at_most() {
    let names = |path| {
        let Names { agent, server } = Names::in_path(path).ok().filter(|_| is_ours(path))?;
        Some([agent, server].map(|name| name.unwrap_or_default().into_owned()))
    };
    assert_eq!(names("/mcp").unwrap(), ["", ""]);
    assert_eq!(names("/mcp/").unwrap(), ["", ""]);
    assert_eq!(names("/mcp/a%2Fb%20%C3%A9").unwrap(), ["a/b é", ""]);
    assert_eq!(names("/mcp/a/b").unwrap(), ["a", "b"]);
    for other in [
        "/mcpx",
        "/mcp//b",
        "/mcp/a/",
        "/mcp/a/b/c",
        "/mcp/%ff",
        "/v1/mcp",
    ] {
        assert_eq!(names(other), None, "{other}");
    }
}
