//! The headers and paths of callers, against grammars and a URL parser.

use std::net::Ipv4Addr;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use mcpkeep_core::is_loopback;
use mcpkeep_server::fuzzing::{Accept, Cookie, Names, Site, is_ours, is_traceparent};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::oracle::{Fields, Oracle};

const PUBLIC: &str = "https://ours.test";

pub const ACCEPT: Oracle = Oracle {
    name: "accept",
    rules: accept,
    samples: &[
        &["text/html;q=0.9, Text/Event-Stream"],
        &["*/*"],
        &["image/png"],
    ],
};

pub const COOKIES: Oracle = Oracle {
    name: "cookies",
    rules: cookies,
    samples: &[&["a=1; é=\"x\"", " b; =c"], &["", "mcpkeep-0=1"]],
};

pub const HOSTS: Oracle = Oracle {
    name: "hosts",
    rules: hosts,
    samples: &[
        &["localhost:7420", "http://localhost:7420"],
        &["[::1]:80", "https://ours.test"],
        &["127.0.0.1", "http://127.0.0.1"],
        &["Ours.test", "https://ours.test.other.test"],
    ],
};

pub const PATHS: Oracle = Oracle {
    name: "paths",
    rules: paths,
    samples: &[&["a/b é", "%41", "/mcp/a%2Fb/c"], &["..", "?", "/mcp/"]],
};

pub const TRACE_PARENTS: Oracle = Oracle {
    name: "trace-parents",
    rules: trace_parents,
    samples: &[
        &["00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"],
        &["fe-00000000000000000000000000000001-0000000000000001-00-later"],
    ],
};

fn only(name: HeaderName, value: &[u8]) -> Option<HeaderMap> {
    Some(HeaderMap::from_iter([(
        name,
        HeaderValue::from_bytes(value).ok()?,
    )]))
}

fn accept(input: Fields<'_>) -> Option<()> {
    let text = input.rest_as_text().filter(|text| text.is_ascii())?;
    let read = |text: &str| Some(Accept::read(&only(header::ACCEPT, text.as_bytes())?));
    let (alone, lower) = (read(text)?, text.to_lowercase());
    assert!(!alone.json || lower.contains("application/") || lower.contains("*/*"));
    assert!(!alone.events || lower.contains("text/") || lower.contains("*/*"));
    let with_json = read(&format!("{text} ,APPLICATION/json ; q=1"))?;
    assert_eq!((with_json.json, with_json.events), (true, alone.events));
    let with_events = read(&format!("text/event-stream,{text}"))?;
    assert_eq!((with_events.json, with_events.events), (alone.json, true));
    Some(())
}

fn cookies(mut input: Fields<'_>) -> Option<()> {
    let (before, after) = (input.bytes(), input.bytes());
    let cookie = Cookie::at(PUBLIC);
    let set = cookie.set("sealed", 1);
    let pair = set.split(';').next().unwrap();
    let line = [before, b"; ", pair.as_bytes(), b";", after].concat();
    let name = pair.strip_suffix("=sealed").unwrap();
    if memchr::memmem::find_iter(&line, name).count() > 1 {
        return None;
    }
    let headers = only(header::COOKIE, &line)?;
    assert!(cookie.values(&headers).eq(["sealed"]));
    assert_eq!(cookie.beside("other").values(&headers).next(), None);
    Some(())
}

/// A browser writes both headers from a URL that it has parsed.
fn hosts(mut input: Fields<'_>) -> Option<()> {
    let (host, origin) = (input.text()?, input.text()?);
    let public = Url::parse(PUBLIC).unwrap();
    let site = Site::new(Some(&public), &[], Ipv4Addr::LOCALHOST.into());
    let (takes_host, takes_origin) = (site.has_host(host), site.has_origin(origin, host));
    let page = Url::parse(&format!("http://{host}")).ok()?;
    assert!(!takes_host || is_loopback(&page) || page.host() == public.host());
    if page.host() == public.host() || page.host_str() == Some("localhost") {
        assert!(site.has_host(&page[url::Position::BeforeHost..url::Position::AfterPort]));
    }
    let sender = Url::parse(origin).ok().filter(|_| takes_host)?;
    assert!(!takes_origin || sender.host() == page.host() || sender.origin() == public.origin());
    Some(())
}

fn paths(mut input: Fields<'_>) -> Option<()> {
    let (agent, server, anything) = (input.text()?, input.text()?, input.text()?);
    if is_ours(anything) {
        assert!(anything.starts_with("/mcp") && anything.matches('/').count() <= 3);
    }
    let names = Names::in_path(anything).ok().filter(|_| is_ours(anything));
    assert!(names.is_none_or(|names| names.agent.is_some() || names.server.is_none()));

    let encode = |name| utf8_percent_encode(name, NON_ALPHANUMERIC);
    let written = format!("/mcp/{}/{}", encode(agent), encode(server));
    assert_eq!(is_ours(&written), !agent.is_empty() && !server.is_empty());
    let names = Names::in_path(&written).unwrap();
    assert_eq!((&*names.agent?, &*names.server?), (agent, server));
    Some(())
}

fn trace_parents(input: Fields<'_>) -> Option<()> {
    const SHAPE: &[u8] = b"xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
    let text = input.rest_as_text()?;
    let fits = |(byte, shape): (&u8, &u8)| match shape {
        b'x' => b"0123456789abcdef".contains(byte),
        dash => byte == dash,
    };
    let parts = text.as_bytes().split_at_checked(SHAPE.len());
    let is_valid = parts.is_some_and(|(known, more)| {
        known.iter().zip(SHAPE).all(fits)
            && (more.is_empty() || more.starts_with(b"-") && !known.starts_with(b"00"))
            && !known.starts_with(b"ff")
            && known[3..35] != [b'0'; 32]
            && known[36..52] != [b'0'; 16]
    });
    assert_eq!(is_traceparent(text), is_valid);
    is_valid.then_some(())
}
