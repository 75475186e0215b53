//! Who is calling, and which tenant and agents their key reaches.

use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName};
use mcpkeep::{Code, DEFAULT_NAME, Error};

use super::key::{ApiKey, KeyScope};
use super::keys::ApiKeys;
use crate::problem::Problem;

const TENANT: HeaderName = HeaderName::from_static("mcpkeep-tenant");

/// A caller, acting for one tenant.
pub(crate) struct Principal {
    pub tenant: String,
    /// `None` for a caller that needs no key.
    pub key: Option<Arc<ApiKey>>,
}

impl Principal {
    /// The caller whose key is in `headers`.
    pub async fn authenticate(keys: &ApiKeys, headers: &HeaderMap) -> Result<Self, Problem> {
        let key = key_in(keys, headers).await?;
        let tenant = tenant_for(&key, headers)?.ok_or_else(no_tenant)?;
        Ok(Self {
            tenant: tenant.to_owned(),
            key: Some(key),
        })
    }

    pub fn keyless(tenant: &str, headers: &HeaderMap) -> Result<Self, Problem> {
        Ok(Self {
            tenant: confine(tenant, headers)?.to_owned(),
            key: None,
        })
    }

    /// The agent that a path names, if this caller may reach it, or else the caller's own.
    pub fn agent<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str, Problem> {
        let Some(KeyScope::Agent { agent, .. }) = self.key.as_ref().map(|key| &key.scope) else {
            return Ok(named.unwrap_or(DEFAULT_NAME));
        };
        match named.is_none_or(|named| named == agent) {
            true => Ok(agent),
            false => Err(Problem::forbidden(
                "this key is for another agent",
                "use /mcp, which leads to the key's own agent",
            )),
        }
    }
}

/// The valid key that the request presents.
pub(crate) async fn key_in(keys: &ApiKeys, headers: &HeaderMap) -> Result<Arc<ApiKey>, Problem> {
    let presented = bearer(headers).ok_or_else(|| unauthorized("this needs an API key"))?;
    let key = keys.authenticate(presented).await?;
    key.ok_or_else(|| unauthorized("the API key is unknown, or was revoked"))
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

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

fn unauthorized(message: &str) -> Problem {
    Error::new(Code::InvalidKey, message)
        .with_hint("make one with `mcpkeep key create`, and send `Authorization: Bearer KEY`")
        .into()
}

/// The header may come only once, since a proxy and we could each act on a different one.
fn named_tenant(headers: &HeaderMap) -> Result<Option<&str>, Error> {
    let mut named = headers.get_all(TENANT).iter();
    match (
        named.next().map(|name| str::from_utf8(name.as_bytes())),
        named.next(),
    ) {
        (None, _) => Ok(None),
        (Some(Ok(name)), None) => Ok(Some(name)),
        _ => Err(Error::new(
            Code::InvalidInput,
            "Mcpkeep-Tenant must come once, in UTF-8",
        )),
    }
}

fn confine<'a>(tenant: &'a str, headers: &HeaderMap) -> Result<&'a str, Problem> {
    match named_tenant(headers)?.is_none_or(|named| named == tenant) {
        true => Ok(tenant),
        false => Err(Problem::forbidden(
            "only an admin key can name another tenant",
            "leave out the header Mcpkeep-Tenant",
        )),
    }
}
