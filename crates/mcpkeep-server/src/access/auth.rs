//! Who is calling, and which tenant and agents their key reaches.

use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName};
use mcpkeep::{Code, DEFAULT_NAME, Error};

use super::key::{ApiKey, KeyScope};
use super::keys::ApiKeys;
use crate::problem::Problem;

const TENANT: HeaderName = HeaderName::from_static("mcpkeep-tenant");

/// The agent that a path names, if this key may use it, or else the key's own.
pub(crate) fn agent_for<'a>(
    key: Option<&'a ApiKey>,
    named: Option<&'a str>,
) -> Result<&'a str, Problem> {
    match key.map(|key| &key.scope) {
        Some(KeyScope::Agent { agent, .. }) if named.is_none_or(|named| named == agent) => {
            Ok(agent)
        }
        Some(KeyScope::Agent { .. }) => Err(Problem::forbidden(
            "this key is for another agent",
            "name the key's own agent, or use a key for the whole tenant",
        )),
        _ => Ok(named.unwrap_or(DEFAULT_NAME)),
    }
}

/// The valid key that the request presents.
pub(crate) async fn key_in(keys: &ApiKeys, headers: &HeaderMap) -> Result<Arc<ApiKey>, Problem> {
    let key = keys.authenticate(bearer(headers)?).await?;
    key.ok_or_else(|| rejected("the API key is unknown, expired or revoked"))
}

/// As [`key_in`], on an MCP route, where a host's access token counts too.
pub(crate) async fn key_or_token_in(
    keys: &ApiKeys,
    headers: &HeaderMap,
    server: Option<&str>,
) -> Result<Arc<ApiKey>, Problem> {
    let key = keys.authenticate_host(bearer(headers)?, server).await?;
    key.ok_or_else(|| rejected("the key or token is unknown, expired, revoked or for another URL"))
}

/// The tenant that the key acts for, or `None` for an admin key that names none.
pub(crate) fn tenant_for<'a>(
    key: &'a ApiKey,
    headers: &'a HeaderMap,
) -> Result<Option<&'a str>, Problem> {
    match &key.scope {
        KeyScope::Admin => Ok(named_tenant(headers)?),
        KeyScope::Tenant { tenant } | KeyScope::Agent { tenant, .. } => {
            confine(tenant, headers).map(Some)
        }
    }
}

pub(crate) fn no_tenant() -> Problem {
    Problem::invalid(
        "an admin key has no tenant of its own",
        "name one in the header Mcpkeep-Tenant",
    )
}

fn bearer(headers: &HeaderMap) -> Result<&str, Problem> {
    let value = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    match value.and_then(|value| value.split_once(' ')) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => Ok(key.trim()),
        _ => Err(unauthorized("this needs an API key")),
    }
}

fn rejected(message: &str) -> Problem {
    unauthorized(message).with_challenge("error", "invalid_token")
}

fn unauthorized(message: &str) -> Problem {
    Error::new(Code::InvalidKey, message)
        .with_hint("send `Authorization: Bearer KEY`, with a key from whoever runs mcpkeep")
        .into()
}

/// The header may come only once, since a proxy and we could each act on a different one.
fn named_tenant(headers: &HeaderMap) -> Result<Option<&str>, Error> {
    let mut values = headers.get_all(TENANT).iter();
    let first = values.next().map(|name| str::from_utf8(name.as_bytes()));
    let named = first.transpose().ok().filter(|_| values.next().is_none());
    let message = "Mcpkeep-Tenant must come once, in UTF-8";
    named.ok_or_else(|| Error::new(Code::InvalidInput, message))
}

/// `tenant`, unless the request names another.
pub(crate) fn confine<'a>(tenant: &'a str, headers: &HeaderMap) -> Result<&'a str, Problem> {
    match named_tenant(headers)?.is_none_or(|named| named == tenant) {
        true => Ok(tenant),
        false => Err(Problem::forbidden(
            "only an admin key can name another tenant",
            "leave out the header Mcpkeep-Tenant",
        )),
    }
}
