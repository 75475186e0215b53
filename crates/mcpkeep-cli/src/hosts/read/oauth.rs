//! An entry's OAuth settings.

use mcpkeep::Secret;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Server;
use super::fields::{Fields, Parsed};
use crate::hosts::Host;

pub fn read(entry: &mut Fields, server: &mut Server, host: Option<Host>) -> Parsed<()> {
    let oauth = &mut server.spec.oauth;
    oauth.scopes.extend(scopes(entry)?);
    oauth.resource = entry.text("oauth_resource")?;
    let is_on = match entry.take("oauth auth") {
        Some((_, Value::String(kind))) if host == Some(Host::Codex) && kind != "oauth" => {
            server.host_keeps = Some("it signs in with its host's own account".to_owned());
            true
        }
        None | Some((_, Value::Bool(true) | Value::String(_))) => true,
        Some((_, Value::Bool(false))) => false,
        Some((key, settings)) => {
            let mut fields = Fields::of(settings, &format!("`{key}`"))?;
            let is_on = fields.flag("enabled")? != Some(false);
            read_settings(&mut fields, server, host)?;
            let unknown = fields.rest().map(|name| format!("{key}.{name}"));
            server.unknown.extend(unknown);
            is_on
        }
    };
    if !is_on && !server.spec.has_authorization_header() {
        let note = "OAuth was switched off for it, but mcpkeep offers a sign-in if it asks for one";
        server.notes.push(note.to_owned());
    }
    Ok(())
}

pub fn read_settings(fields: &mut Fields, server: &mut Server, host: Option<Host>) -> Parsed<()> {
    let oauth = &mut server.spec.oauth;
    for (spellings, setting) in [
        ("client_id", &mut oauth.client_id),
        ("signing_algorithm", &mut oauth.signing_algorithm),
        ("key_id", &mut oauth.key_id),
        ("client_metadata_url", &mut oauth.client_metadata_url),
        ("redirect_uri callback_url", &mut oauth.redirect_uri),
        (
            "metadata_url authServerMetadataUrl",
            &mut oauth.metadata_url,
        ),
        ("issuer authorization_server_issuer", &mut oauth.issuer),
        ("resource", &mut oauth.resource),
    ] {
        *setting = fields.text(spellings)?.or(setting.take());
    }
    for (spellings, setting) in [
        ("client_secret", &mut oauth.client_secret),
        ("private_key", &mut oauth.private_key),
    ] {
        *setting = fields.text(spellings)?.map(Secret::from).or(setting.take());
    }
    for (spellings, setting) in [
        ("assume_pkce", &mut oauth.assume_pkce),
        ("omit_resource", &mut oauth.omit_resource),
        ("no_consent_prompt", &mut oauth.no_consent_prompt),
    ] {
        *setting |= fields.flag(spellings)? == Some(true);
    }
    oauth.scopes.extend(scopes(fields)?);
    oauth.grant_type = choice(fields, "grant_type")?.unwrap_or_default();
    oauth.token_auth_method = choice(fields, "token_auth_method")?;
    oauth.extra_params.extend(fields.pairs("extra_params")?);
    if let Some(audiences) = fields.list("audiences")?.filter(|all| !all.is_empty()) {
        let params = &mut oauth.extra_params;
        params.insert("audience".to_owned(), audiences.join(" "));
    }
    let port = fields.text("callback_port")?;
    let port = port.as_deref().map(port_number).transpose()?;
    let portless = oauth
        .redirect_uri
        .take_if(|uri| host == Some(Host::Codex) && uri.starts_with("http://127.0.0.1/"));
    let own_uri = port.map(|port| match (&portless, host) {
        (Some(uri), _) => uri.replacen("127.0.0.1", &format!("127.0.0.1:{port}"), 1),
        (_, Some(Host::Opencode)) => format!("http://127.0.0.1:{port}/mcp/oauth/callback"),
        (_, Some(Host::Codex)) => format!("http://127.0.0.1:{port}/callback"),
        _ => format!("http://localhost:{port}/callback"),
    });
    oauth.redirect_uri = oauth.redirect_uri.take().or(own_uri);
    if portless.is_some() && oauth.redirect_uri.is_none() {
        let note =
            "its callback URL has no port, so mcpkeep uses its own; the provider must allow that";
        server.notes.push(note.to_owned());
    }
    if !fields
        .discard("authorizationUrl tokenUrl registrationUrl")
        .is_empty()
    {
        let note = "not carried over: its OAuth endpoints, which mcpkeep reads from the provider";
        server.notes.push(note.to_owned());
        server.host_keeps = Some("its OAuth endpoints were not carried over".to_owned());
    }
    Ok(())
}

/// A program that keeps every number as a float writes `8123.0`.
fn port_number(text: &str) -> Parsed<u16> {
    let digits = text.strip_suffix(".0").unwrap_or(text);
    let port = digits.parse();
    port.map_err(|_| "the callback's port should be a number up to 65535".to_owned())
}

fn scopes(fields: &mut Fields) -> Parsed<Vec<String>> {
    let lists = fields.list("scopes scope")?.unwrap_or_default();
    let scopes = lists.iter().flat_map(|list| list.split_whitespace());
    Ok(scopes.map(str::to_owned).collect())
}

fn choice<T: DeserializeOwned>(fields: &mut Fields, key: &str) -> Parsed<Option<T>> {
    let read = |text: String| {
        serde_json::from_value(text.into()).map_err(|_| format!("`{key}` is not one that we know"))
    };
    fields.text(key)?.map(read).transpose()
}
