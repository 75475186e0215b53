//! One of the `remotes` of a registry's server: its URL and headers, with their defaults filled in.

use std::collections::BTreeMap;

use mcpkeep_core::{ServerSpec, is_loopback, parse_http_url};
use serde_json::Value;
use url::Url;

const MAX_URL: usize = 500;
const MAX_HEADERS: usize = 8;
const MAX_HEADER_BYTES: usize = 500;

pub(super) struct Remote {
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    /// The required headers that only a person can fill in.
    pub token_headers: BTreeMap<String, String>,
}

impl Remote {
    /// `None` if its URL is unsafe, or has a variable with no default.
    pub fn read(remote: &Value, registry: &Url) -> Option<Self> {
        let url = fill(remote["url"].as_str()?, &remote["variables"]);
        let mut found = Self {
            url: usable_url(&url, registry)?,
            headers: BTreeMap::new(),
            token_headers: BTreeMap::new(),
        };
        let headers = remote["headers"].as_array().into_iter().flatten();
        for header in headers.take(MAX_HEADERS) {
            found.add_header(header);
        }
        Some(found)
    }

    fn add_header(&mut self, header: &Value) -> Option<()> {
        let name = header["name"].as_str()?.trim();
        let given = preset(header).unwrap_or(ServerSpec::TOKEN_PLACEHOLDER.to_owned());
        let value = fill(&given, &header["variables"]);
        let is_valid = ServerSpec::remote(self.url.as_str())
            .with_header(name, value.as_str())
            .validate()
            .is_ok();
        // A fixed `Authorization` would rule out a sign-in, and is never a stranger's to give.
        let is_authorization = name.eq_ignore_ascii_case("authorization");
        if !is_valid || name.len() + value.len() > MAX_HEADER_BYTES {
            return None;
        }
        let Some((before, _)) = value.split_once('{') else {
            return (!is_authorization).then(|| drop(self.headers.insert(name.to_owned(), value)));
        };
        let mut variables = header["variables"].as_object().into_iter().flatten();
        let is_required = header["isRequired"] == true
            || variables.any(|(_, variable)| variable["isRequired"] == true);
        let (before, after) = (before.trim_end_matches('$'), value.rsplit_once('}')?.1);
        // A bearer token is asked for when the server demands one, and a sign-in may give it.
        let is_bearer = is_authorization && matches!(&*before.to_lowercase(), "" | "bearer ");
        if is_required && !is_bearer {
            let template = [before, ServerSpec::TOKEN_PLACEHOLDER, after].concat();
            self.token_headers.insert(name.to_owned(), template);
        }
        Some(())
    }
}

/// An input's fixed value, or else its default.
fn preset(input: &Value) -> Option<String> {
    ["value", "default"]
        .into_iter()
        .find_map(|field| match &input[field] {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string()),
            _ => None,
        })
}

/// Replaces each `{name}` that has a preset. A long text is left alone, since it is of no use.
fn fill(template: &str, variables: &Value) -> String {
    let mut text = template.to_owned();
    for (name, variable) in variables.as_object().into_iter().flatten() {
        if let Some(value) = preset(variable).filter(|it| it.len().max(text.len()) <= MAX_URL) {
            text = text.replace(&format!("{{{name}}}"), &value);
        }
    }
    text
}

fn usable_url(text: &str, registry: &Url) -> Option<Url> {
    let is_template = text.contains(['{', '}']);
    let url = parse_http_url(text).ok().filter(|_| !is_template)?;
    let is_safe = match is_loopback(&url) {
        true => is_loopback(registry),
        false => url.scheme() == "https",
    };
    (is_safe && url.as_str().len() <= MAX_URL).then_some(url)
}
