//! A browser's login: what it may do, how long it lasts, and how a request shows it.
//!
//! Cookies ignore ports, so every program that serves on this host is sent ours. The API therefore
//! also needs a token, which stays in the origin's storage. The cookie seals a key to the tenant, so
//! a login outlives the process, and ends everywhere with a logout or with its tenant.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use mcpkeep::{ApiKey, Json, Result, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Page, Ticket};
use crate::digest::digest;

const TOKEN_HEADER: &str = "mcpkeep-page-token";
const LOGIN_PURPOSE: &str = "page-login";
const CONSOLE_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// We are not told when a person logs out of the platform, and logging in again is one redirect.
const PLATFORM_CONSOLE_LIFE: Duration = Duration::from_secs(12 * 3600);
/// How long a login for one sign-in may begin attempts at it.
const SIGN_IN_START_TIMEOUT: Duration = Duration::from_secs(600);

/// What a login may do.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    /// Use the whole page, and begin any of the tenant's sign-ins.
    Console,
    /// Begin the sign-in with this id. It has no token, so it cannot call the API.
    SignIn(String),
}

/// What the cookie holds.
#[derive(Serialize, Deserialize)]
struct Sealed {
    key: String,
    token_digest: Option<u128>,
    access: Option<Access>,
}

/// A valid login that a request's cookie holds.
pub(crate) struct Login {
    pub tenant: String,
    pub key: Arc<ApiKey>,
    /// With `None`, it can only finish a sign-in that its browser has already begun.
    pub access: Option<Access>,
}

/// What the browser is given for a new login.
pub(super) struct NewLogin {
    pub set_cookie: String,
    pub token: Option<String>,
}

impl Login {
    pub fn is_console(&self) -> bool {
        self.access == Some(Access::Console)
    }

    pub fn may_start(&self, sign_in: &str, now: Timestamp) -> bool {
        let age = now.duration_since(self.key.created_at).unsigned_abs();
        match &self.access {
            Some(Access::Console) => true,
            Some(Access::SignIn(id)) => id == sign_in && age < SIGN_IN_START_TIMEOUT,
            None => false,
        }
    }
}

impl Page {
    /// The key of the browser's console login, if it sent both its cookie and its token.
    pub async fn console_key(&self, headers: &HeaderMap) -> Result<Option<Arc<ApiKey>>> {
        let Some(Ok(token)) = headers.get(TOKEN_HEADER).map(|token| token.to_str()) else {
            return Ok(None);
        };
        let login = self.find_login(headers, Some(digest([token]))).await?;
        Ok(login.filter(Login::is_console).map(|login| login.key))
    }

    /// The login by the cookie alone, for a navigation, which can carry no token.
    pub async fn visitor(&self, headers: &HeaderMap) -> Result<Option<Login>> {
        self.find_login(headers, None).await
    }

    async fn find_login(
        &self,
        headers: &HeaderMap,
        token_digest: Option<u128>,
    ) -> Result<Option<Login>> {
        let sealed = (self.cookie.values(headers))
            .filter_map(|text| self.manager.unseal(LOGIN_PURPOSE, text))
            .filter_map(|plain| serde_json::from_slice::<Sealed>(&plain).ok())
            .find(|sealed| token_digest.is_none() || token_digest == sealed.token_digest);
        let Some(sealed) = sealed else {
            return Ok(None);
        };
        let key = self.manager.authenticate(&sealed.key).await?;
        Ok(key.and_then(|key| {
            let tenant = key.scope.tenant()?.to_owned();
            let access = self.resolve(sealed.access, &tenant);
            Some(Login {
                tenant,
                key,
                access,
            })
        }))
    }

    /// Version 0.1.0 recorded no access in its links and logins. One of those may have been made
    /// for a single sign-in, or in a stranger's browser, so it is a console only where the API would
    /// give one to whoever opens a link.
    pub(super) fn resolve(&self, recorded: Option<Access>, tenant: &str) -> Option<Access> {
        let connect = self.connect.as_ref();
        let is_harmless = connect.is_none_or(|connect| connect.allows_link_without_nonce(tenant));
        recorded.or(is_harmless.then_some(Access::Console))
    }

    pub(super) async fn create_login(&self, ticket: &Ticket, access: Access) -> Result<NewLogin> {
        let manager = &self.manager;
        let life = match access {
            Access::Console if ticket.nonce.is_some() => PLATFORM_CONSOLE_LIFE,
            Access::Console => CONSOLE_LIFE,
            // The callback needs the login too, and one that comes late is to be told so.
            Access::SignIn(_) => SIGN_IN_START_TIMEOUT + 2 * manager.sign_in_ttl(),
        };
        let key = manager.create_login(&ticket.tenant, life).await?.key;
        let token = (access == Access::Console).then(|| manager.random_id() + &manager.random_id());
        let plain = Json::of(&Sealed {
            key: key.expose().to_owned(),
            token_digest: token.as_deref().map(|token| digest([token])),
            access: Some(access),
        });
        let sealed = manager.seal(LOGIN_PURPOSE, plain.as_str().as_bytes());
        let set_cookie = self.cookie.set(&sealed, life.as_secs().cast_signed());
        Ok(NewLogin { set_cookie, token })
    }
}
