//! Specs as API callers write them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mcpkeep::protocol::Object;
use mcpkeep::text::excerpt;
use mcpkeep::{CatalogRef, Code, Error, Json, ServerSet, ServerSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use utoipa::ToSchema;

use super::input::decode;
use super::{Api, schema};
use crate::problem::Problem;

const MAX_SPEC_BYTES: usize = 64 << 10;

/// Servers by name.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DesiredSet {
    #[serde(alias = "mcpServers")]
    #[schema(value_type = BTreeMap<String, schema::NewServer>)]
    servers: BTreeMap<String, Value>,
}

pub(super) async fn read_set(api: &Api, body: &Json) -> Result<ServerSet, Problem> {
    let DesiredSet { servers } = decode(body)?;
    for (name, entry) in &servers {
        let place = || format!("servers.{}.", excerpt(name, 60));
        // Entries that cannot be parsed are reported below, all in one error.
        if let Ok(spec) = ServerSpec::deserialize(entry) {
            admit(api, &spec, &place())?;
        } else if let Ok(reference) = CatalogRef::deserialize(entry) {
            check_size(&reference, &place())?;
        }
    }
    // A map hides duplicate names, so the set is parsed from the text.
    let set = ServerSet::from_json(body.as_str())?;
    Ok(set.resolve(&api.options.catalog, api.manager()).await?)
}

/// The spec in the body of a `PUT`.
pub(super) async fn read_one(api: &Api, body: &Json) -> Result<ServerSpec, Problem> {
    if Object::parse(body)?.get("catalog").is_some() {
        let reference: CatalogRef = decode(body)?;
        check_size(&reference, "")?;
        let spec = api.options.catalog.spec(api.manager(), &reference).await;
        return spec.map_err(|error| Problem::from(error).about("catalog"));
    }
    let mut spec: ServerSpec = decode(body)?;
    admit(api, &spec, "")?;
    spec.url = spec.url.as_deref().map(normalize_url);
    if spec.command.is_none() {
        check_url(spec.url.as_deref()).map_err(|error| Problem::from(error).about("url"))?;
    }
    Ok(spec)
}

/// Checks the service's own rules for a spec. The library checks the rest.
fn admit(api: &Api, spec: &ServerSpec, place: &str) -> Result<(), Problem> {
    let refuse = |field: &str, error: Error| Problem::from(error).about(format!("{place}{field}"));
    // An in-process server acts with the privileges of the embedding program.
    if spec.in_process.is_some() {
        let message = "an API caller cannot name an in-process server";
        let error = Error::new(Code::NotAllowed, message).with_hint("leave `in_process` out");
        return Err(refuse("in_process", error));
    }
    check_size(spec, place)?;
    check_redirect_uri(api, spec.oauth.redirect_uri.as_deref())
        .map_err(|error| refuse("oauth.redirect_uri", error))
}

/// Each of a tenant's servers keeps its spec in memory.
fn check_size(spec: &impl Serialize, place: &str) -> Result<(), Problem> {
    if Json::of(spec).as_str().len() <= MAX_SPEC_BYTES {
        return Ok(());
    }
    let error = Error::new(Code::InvalidSpec, "the spec is over the limit of 64 KiB");
    let error = error.with_hint("shorten its headers, or name tools with patterns like `list_*`");
    Err(Problem::from(error).about(place.strip_suffix('.').unwrap_or("spec")))
}

/// Whoever owns a redirect URI receives the code, so only the operator chooses them.
pub(super) fn check_redirect_uri(api: &Api, uri: Option<&str>) -> mcpkeep::Result<()> {
    let mut allowed = api
        .options
        .allowed_redirect_uris
        .iter()
        .chain([&api.redirect_uri]);
    if uri.is_none_or(|uri| allowed.any(|allowed| allowed == uri)) {
        return Ok(());
    }
    let message = "the operator has not allowed that redirect URI";
    Err(Error::new(Code::NotAllowed, message)
        .with_hint("leave it out, or ask whoever runs mcpkeep to allow that exact URI"))
}

pub(super) fn check_url(url: Option<&str>) -> mcpkeep::Result<()> {
    let example = "write it like https://mcp.example.com/mcp";
    match url.filter(|url| !url.is_empty()) {
        None => Err(Error::new(Code::InvalidSpec, "the server has no URL").with_hint(example)),
        Some(url) => ServerSpec::remote(url)
            .validate()
            .map_err(|error| error.with_hint(example)),
    }
}

/// Drops the spaces round a URL and its fragment, and supplies a scheme before what is plainly a host.
pub(super) fn normalize_url(typed: &str) -> String {
    let typed = typed.trim().split('#').next().unwrap_or_default();
    let before_query = typed.split('?').next().unwrap_or_default();
    let host = Url::parse(&format!("https://{typed}")).ok();
    let host = host.as_ref().and_then(Url::host_str).unwrap_or_default();
    // Also false for a path, and for a bare number, which the parser would read as an address.
    let begins_with_host = typed.to_ascii_lowercase().starts_with(host);
    if before_query.contains("://") || !begins_with_host {
        return typed.to_owned();
    }
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_loopback() => format!("http://{typed}"),
        _ if host == "localhost" => format!("http://{typed}"),
        _ if host.trim_matches('.').contains(['.', ':']) => format!("https://{typed}"),
        _ => typed.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_normalized_only_where_its_meaning_is_clear() {
        for (typed, normalized) in [
            (" https://a.example/mcp\n", "https://a.example/mcp"),
            ("http://a.example/mcp#top", "http://a.example/mcp"),
            ("Mcp.Example.com/mcp", "https://Mcp.Example.com/mcp"),
            (
                "a.example:8443?to=https://b",
                "https://a.example:8443?to=https://b",
            ),
            ("localhost:3000/mcp", "http://localhost:3000/mcp"),
            ("127.0.0.1:3000", "http://127.0.0.1:3000"),
            ("[::1]:3000/mcp", "http://[::1]:3000/mcp"),
            ("localhost.example/mcp", "https://localhost.example/mcp"),
        ] {
            assert_eq!(normalize_url(typed), normalized);
        }
        for unclear in [
            "linear",
            "3000",
            "./server.js",
            "/a.b",
            "me@a.example",
            "javascript:a.b",
            "",
        ] {
            assert_eq!(normalize_url(unclear), unclear);
        }
    }
}
