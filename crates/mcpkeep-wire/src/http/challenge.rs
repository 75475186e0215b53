//! The OAuth challenge that comes with a 401, a 403 or a redirect to a login page.

use http::HeaderMap;
use mcpkeep_core::text;
use serde::{Deserialize, Serialize};

/// Amazon's API Gateway renames the header on its way out.
const HEADERS: [&str; 2] = ["www-authenticate", "x-amzn-remapped-www-authenticate"];
const METADATA: &str = "resource_metadata";

type Params = Vec<(String, String)>;
type SchemeFilter = fn(&str) -> bool;

/// What a server said about the token that it wants.
///
/// Each value is one line with no control characters. One that is too long is left out and not cut
/// short, so a secret that the server echoed can still be found and redacted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Challenge {
    /// The URL of the protected resource metadata.
    pub resource_metadata: Option<String>,
    /// The scopes that the request needs, separated by spaces.
    pub scope: Option<String>,
    /// Such as `invalid_token` or `insufficient_scope`.
    pub error: Option<String>,
    /// The server's own words.
    pub error_description: Option<String>,
}

impl Challenge {
    /// The first `Bearer` challenge, with what it lacks filled in from any later one. Resource
    /// metadata counts in any scheme, since access gateways name it in their own.
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let of_schemes = |is_wanted: SchemeFilter| {
            HEADERS
                .iter()
                .flat_map(|&name| headers.get_all(name))
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .filter_map(|it| well_formed(&it, is_wanted).or_else(|| lenient(&it, is_wanted)))
                .reduce(|first, next| [first, next].concat())
        };
        let mut of_any = of_schemes(|_| true).unwrap_or_default();
        let names_metadata = |(name, _): &(String, _)| name.eq_ignore_ascii_case(METADATA);
        let params = match of_schemes(is_bearer) {
            Some(bearer) => {
                of_any.retain(names_metadata);
                [bearer, of_any].concat()
            }
            None if of_any.iter().any(names_metadata) => of_any,
            None => return None,
        };
        let get = |name: &str, longest: usize| {
            let (_, value) = params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            (value.len() <= longest)
                .then(|| text::excerpt(value, longest))
                .filter(|value| !value.is_empty())
        };
        Some(Self {
            resource_metadata: get(METADATA, 2048),
            scope: get("scope", 8192),
            error: get("error", 100),
            error_description: get("error_description", 1024),
        })
    }
}

fn is_bearer(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("bearer")
}

fn well_formed(header: &str, is_wanted: SchemeFilter) -> Option<Params> {
    let challenges = http_auth::parse_challenges(header).ok()?;
    let mut wanted = challenges
        .iter()
        .filter(|challenge| is_wanted(challenge.scheme))
        .peekable();
    wanted.peek()?;
    let params = wanted.flat_map(|challenge| &challenge.params);
    Some(
        params
            .map(|(name, value)| ((*name).to_owned(), value.to_unescaped()))
            .collect(),
    )
}

/// Reads what the grammar forbids but servers send: unquoted URLs, single quotes, missing commas
/// and text that is not ASCII.
fn lenient(mut rest: &str, is_wanted: SchemeFilter) -> Option<Params> {
    let separates = |c: char| c == ',' || c.is_whitespace();
    let mut params = None;
    let mut in_wanted = false;
    loop {
        rest = rest.trim_start_matches(|c| separates(c) || c == ';');
        if rest.is_empty() {
            return params;
        }
        let (word, after) = rest.split_at(
            rest.find(|c| separates(c) || c == '=')
                .unwrap_or(rest.len()),
        );
        let Some(after) = after.trim_start().strip_prefix('=') else {
            in_wanted = is_wanted(word);
            if in_wanted {
                params.get_or_insert_default();
            }
            rest = after;
            continue;
        };
        let value;
        (value, rest) = match after.trim_start().split_at_checked(1) {
            Some(("\"", inside)) => quoted(inside, '"'),
            Some(("'", inside)) => quoted(inside, '\''),
            _ => {
                let (value, after) = after.split_at(after.find(separates).unwrap_or(after.len()));
                (value.to_owned(), after)
            }
        };
        if let Some(params) = params.as_mut().filter(|_| in_wanted) {
            params.push((word.to_owned(), value));
        }
    }
}

/// The text up to the closing quote, and what follows it.
fn quoted(inside: &str, quote: char) -> (String, &str) {
    let mut value = String::new();
    let mut chars = inside.chars();
    while let Some(c) = chars.next().filter(|&c| c != quote) {
        value.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    (value, chars.as_str())
}
