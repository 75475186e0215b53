//! What the page's handlers share, and how they find and create a browser's login.

use std::sync::Arc;

use axum::http::HeaderMap;
use mcpkeep::{Json, Manager, Result};

use super::connect::Connect;
use super::login::{Access, Login, Sealed};
use super::{Cookie, Ticket};
use crate::access::key::ApiKey;
use crate::access::keys::ApiKeys;
use crate::access::sealed;
use crate::brand::Brand;
use crate::digest::digest;
use crate::hints::PAGE_TOKEN;
use crate::mcp::Service;

const LOGIN_PURPOSE: &str = "page-login";

/// What the page's handlers are given.
pub(crate) struct Page {
    pub manager: Manager,
    pub keys: ApiKeys,
    pub base_url: String,
    pub brand: Brand,
    pub cookie: Cookie,
    /// Set with a public URL.
    pub connect: Option<Connect>,
}

impl Page {
    /// `base_url` is where browsers reach us, with no final slash. A proxy strips any path in it.
    pub fn new(
        service: &Service,
        base_url: String,
        brand: Brand,
        connect: Option<Connect>,
    ) -> Self {
        Self {
            manager: service.config.manager.clone(),
            keys: service.keys.clone(),
            cookie: Cookie::at(&base_url),
            base_url,
            brand,
            connect,
        }
    }

    /// The key of the browser's console login, if it sent both its cookie and its token.
    pub async fn console_key(&self, headers: &HeaderMap) -> Result<Option<Arc<ApiKey>>> {
        let Some(Ok(token)) = headers.get(PAGE_TOKEN).map(|token| token.to_str()) else {
            return Ok(None);
        };
        let login = self.find_login(headers, Some(digest([token]))).await?;
        Ok(login.filter(Login::is_console).map(|login| login.key))
    }

    /// The login by the cookie alone, for a navigation, which can carry no token.
    pub async fn login_by_cookie(&self, headers: &HeaderMap) -> Result<Option<Login>> {
        self.find_login(headers, None).await
    }

    async fn find_login(
        &self,
        headers: &HeaderMap,
        token_digest: Option<u128>,
    ) -> Result<Option<Login>> {
        let sealed = (self.cookie.values(headers))
            .filter_map(|text| sealed::unseal(&self.manager, LOGIN_PURPOSE, text))
            .filter_map(|plain| serde_json::from_slice::<Sealed>(&plain).ok())
            .find(|sealed| token_digest.is_none() || token_digest == sealed.token_digest);
        let Some(sealed) = sealed else {
            return Ok(None);
        };
        let key = self.keys.authenticate(&sealed.key).await?;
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

    /// The access of a link or login. Those of version 0.1.0 record none, and may have been made
    /// for a single sign-in or in a stranger's browser. They get the whole page only where the API
    /// would give it to anyone who opens a link.
    pub(super) fn resolve(&self, recorded: Option<Access>, tenant: &str) -> Option<Access> {
        let connect = self.connect.as_ref();
        let is_harmless = connect.is_none_or(|connect| connect.allows_link_without_nonce(tenant));
        recorded.or(is_harmless.then_some(Access::Console))
    }

    /// Returns the `Set-Cookie` value, and the token if the login covers the whole page.
    pub(super) async fn create_login(
        &self,
        ticket: &Ticket,
        access: Access,
    ) -> Result<(String, Option<String>)> {
        let manager = &self.manager;
        let life = access.login_ttl(ticket.nonce.is_some(), manager.sign_in_ttl());
        let key = self.keys.create_login(&ticket.tenant, life).await?.key;
        let token = (access == Access::Console)
            .then(|| manager.db().random_id() + &manager.db().random_id());
        let plain = Json::of(&Sealed {
            key: key.expose().to_owned(),
            token_digest: token.as_deref().map(|token| digest([token])),
            access: Some(access),
        });
        let sealed = sealed::seal(manager, LOGIN_PURPOSE, plain.as_str().as_bytes());
        let set_cookie = self.cookie.set(&sealed, life.as_secs().cast_signed());
        Ok((set_cookie, token))
    }
}
