//! The entries of a catalog file.

use std::collections::{BTreeMap, HashSet};

use mcpkeep_core::config::plain_json;
use mcpkeep_core::{Code, Error, Result, Secret, ServerName, ServerSpec, text};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::CatalogEntry;
use super::stored::SYNCED_PREFIX;

const SHAPE: &str =
    r#"write it as {"servers": [{"id": …, "title": …, "description": …, "url": …}]}"#;
const OWN_FIELDS: [&str; 5] = ["id", "title", "description", "tags", "api_key_variable"];
const SPEC_FIELDS: [&str; 14] = [
    "url",
    "headers",
    "transport",
    "type",
    "oauth",
    "client_cert",
    "client_key",
    "allow_tools",
    "deny_tools",
    "writes",
    "read_tools",
    "ask_tools",
    "timeout",
    "startup_timeout",
];
const MAX_TAGS: usize = 20;

pub(super) fn parse(text: &str) -> Result<Vec<CatalogEntry>> {
    let mut file: Value = serde_json::from_str(&plain_json(text)?)
        .map_err(|_| invalid("the catalog has a number or a nesting that is out of range"))?;
    let Some(Value::Array(servers)) = file.get_mut("servers").map(Value::take) else {
        return Err(invalid("the catalog has no list of `servers`").with_hint(SHAPE));
    };
    let (mut entries, mut faults, mut ids) = (Vec::new(), Vec::new(), HashSet::new());
    for (number, server) in (1..).zip(servers) {
        let label = match server["id"].as_str() {
            Some(id) => format!("entry {number} (`{}`)", text::excerpt(id, 40)),
            None => format!("entry {number}"),
        };
        match entry(server) {
            Ok(entry) if ids.insert(entry.id.clone()) => entries.push(entry),
            Ok(_) => faults.push(format!("{label}: an earlier entry has the same id")),
            Err(error) => faults.push(format!("{label}: {error}")),
        }
    }
    match faults.is_empty() {
        true => Ok(entries),
        false => Err(invalid(faults.join("; ")).with_hint(SHAPE)),
    }
}

fn entry(server: Value) -> Result<CatalogEntry> {
    let Value::Object(mut fields) = server else {
        return Err(invalid("it is not an object"));
    };
    fields.retain(|_, value| !value.is_null());
    fields.keys().try_for_each(|name| check_field_name(name))?;

    let id: Option<String> = take(&mut fields, "id", "text")?;
    let id = ServerName::new(&id.ok_or_else(|| invalid("it has no `id`"))?)?;
    if id.as_str().starts_with(SYNCED_PREFIX) {
        let message = format!("ids that begin with `{SYNCED_PREFIX}` are kept for synced entries");
        return Err(invalid(message));
    }
    let title: String = take(&mut fields, "title", "text")?;
    let description: String = take(&mut fields, "description", "text")?;
    let tags: Vec<String> = take(&mut fields, "tags", "a list of words")?;
    let variable: Option<String> = take(&mut fields, "api_key_variable", "text")?;

    let mut spec = spec(fields)?;
    let key_headers = take_key_headers(&mut spec, variable.as_deref())?;
    spec.token_headers = token_headers(&key_headers);
    let mut entry = CatalogEntry::new(id, &title, &description, spec.trusted());
    let tags = tags.iter().take(MAX_TAGS);
    entry.tags = tags.map(|tag| text::excerpt(tag, 40)).collect();
    entry.api_key_variable = variable.or_else(|| key_headers.values().find_map(variable_in));
    entry.key_headers = key_headers;
    Ok(entry)
}

fn check_field_name(name: &str) -> Result<()> {
    let known = || OWN_FIELDS.into_iter().chain(SPEC_FIELDS);
    if known().any(|known| known == name) {
        return Ok(());
    }
    if matches!(name, "command" | "args" | "env" | "cwd") {
        return Err(invalid(
            "a catalog entry needs a URL, and cannot run a command",
        ));
    }
    let guess = text::nearest(name, known()).map(|known| format!(" (did you mean `{known}`?)"));
    let (name, guess) = (text::excerpt(name, 40), guess.unwrap_or_default());
    Err(invalid(format!("`{name}` is not a field{guess}")))
}

/// serde's own messages quote values, which may be secrets.
fn take<T: DeserializeOwned + Default>(
    fields: &mut Map<String, Value>,
    name: &str,
    expected: &str,
) -> Result<T> {
    let value = fields.remove(name).map(serde_json::from_value).transpose();
    let value = value.map_err(|_| invalid(format!("`{name}` must be {expected}")))?;
    Ok(value.unwrap_or_default())
}

fn spec(fields: Map<String, Value>) -> Result<ServerSpec> {
    let read = |fields: Value| serde_json::from_value::<ServerSpec>(fields).ok();
    let is_bad = |(name, value): &(&String, &Value)| read(json!({ *name: value })).is_none();
    if let Some((name, _)) = fields.iter().find(is_bad) {
        let expected = match name.as_str() {
            "url" | "client_cert" | "client_key" => "text",
            "headers" => "an object whose values are text",
            "transport" | "type" => "`auto`, `http` or `sse`",
            "oauth" => "an object of OAuth settings",
            "allow_tools" | "deny_tools" | "read_tools" | "ask_tools" => "a list of patterns",
            "writes" => "`allow`, `ask` or `deny`",
            _ => "a number of seconds, without quotes",
        };
        return Err(invalid(format!("`{name}` must be {expected}")));
    }
    let mut spec =
        read(fields.into()).ok_or_else(|| invalid("give `type` or `transport`, not both"))?;
    let url = spec.url.ok_or_else(|| invalid("it has no `url`"))?;
    spec.url = Some(url.trim().to_owned());
    spec.validate()?;
    Ok(spec)
}

/// Sets apart each header that reads the environment, since not every tenant may have it.
fn take_key_headers(
    spec: &mut ServerSpec,
    variable: Option<&str>,
) -> Result<BTreeMap<String, Secret>> {
    let had_authorization = spec.has_authorization_header();
    let reads_variable = |_: &String, value: &mut Secret| variable_in(value).is_some();
    let mut headers: BTreeMap<_, _> = spec.headers.extract_if(.., reads_variable).collect();
    if spec.has_authorization_header() || (had_authorization && variable.is_some()) {
        let message =
            "leave out the `Authorization` header, and name the key in `api_key_variable`";
        return Err(invalid(message));
    }
    if let Some(variable) = variable {
        let is_name = !variable.starts_with(|c: char| c.is_ascii_digit())
            && !variable.is_empty()
            && variable.chars().all(is_name_char);
        if !is_name {
            let message = "`api_key_variable` must be the name of a variable, such as ACME_API_KEY";
            return Err(invalid(message));
        }
        if !(headers.values()).any(|value| variable_in(value).as_deref() == Some(variable)) {
            let bearer = format!("Bearer ${{{variable}}}");
            headers.insert("Authorization".to_owned(), bearer.into());
        }
    }
    Ok(headers)
}

/// Where the keys go when a person gives them. A lone bearer token needs no such place, and a
/// variable with a default is not asked for.
fn token_headers(key_headers: &BTreeMap<String, Secret>) -> BTreeMap<String, String> {
    let template = |(name, value): (&String, &Secret)| {
        let (before, rest) = value.expose().split_once("${")?;
        let (reference, after) = rest.rsplit_once('}')?;
        let template = [before, ServerSpec::TOKEN_PLACEHOLDER, after].concat();
        (!reference.contains(":-")).then(|| (name.clone(), template))
    };
    let headers: BTreeMap<_, _> = key_headers.iter().filter_map(template).collect();
    let is_bearer = |(name, value): (&String, &String)| {
        name.eq_ignore_ascii_case("authorization") && value.eq_ignore_ascii_case("bearer {token}")
    };
    match headers.iter().all(is_bearer) {
        true => BTreeMap::new(),
        false => headers,
    }
}

fn variable_in(value: &Secret) -> Option<String> {
    let (_, reference) = value.expose().split_once("${")?;
    let name = reference.strip_prefix("env:").unwrap_or(reference);
    Some(name.chars().take_while(|c| is_name_char(*c)).collect())
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}
