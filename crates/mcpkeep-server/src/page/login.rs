//! A one-time link becomes a cookie and a token.
//!
//! Cookies ignore ports, so every program that serves on this host is sent ours. The token stays in
//! the origin's storage, and neither is of use without the other. The cookie seals a key to the
//! tenant, so a login outlives the process, and ends everywhere with a logout or with its tenant.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use mcpkeep::{ApiKey, Code, Error, Manager, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Page;
use crate::digest::digest;

const TOKEN_HEADER: &str = "mcpkeep-page-token";
const LINK_PURPOSE: &str = "page-link";
const LOGIN_PURPOSE: &str = "page-login";
pub(crate) const LINK_LIFE: Duration = Duration::from_secs(3600);
const LOGIN_SECONDS: u32 = 30 * 24 * 3600;

/// A link that logs one browser in to the Connect page at `base_url` as `tenant`, within an hour.
///
/// Its ticket is in the fragment, which reaches no log, and fetching the link does not spend it.
pub async fn page_link(manager: &Manager, base_url: &str, tenant: &str) -> Result<String> {
    let ticket = Ticket {
        tenant: manager.tenant(tenant)?.name().to_owned(),
        nonce: None,
        next: None,
    };
    ticket.link(manager, base_url).await
}

/// What the store keeps for a link.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub tenant: String,
    /// Only the browser with this in its cookie may use it.
    pub nonce: Option<String>,
    /// Where the browser goes once it is logged in, in place of the page.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Issued {
    ticket: Ticket,
    /// A link does not lead to a later tenant of the same name.
    tenant_id: Option<String>,
}

impl Ticket {
    async fn redeem(manager: &Manager, presented: &str) -> Result<Option<Self>> {
        let payload = manager.redeem_ticket(LINK_PURPOSE, presented).await?;
        let issued = payload.and_then(|payload| serde_json::from_str(&payload).ok());
        let Some(Issued { ticket, tenant_id }) = issued else {
            return Ok(None);
        };
        let current = manager.find_tenant(&ticket.tenant).await?.map(|it| it.id);
        Ok((tenant_id.is_none() || tenant_id == current).then_some(ticket))
    }

    pub async fn link(self, manager: &Manager, base_url: &str) -> Result<String> {
        let tenant_id = manager.find_tenant(&self.tenant).await?.map(|it| it.id);
        let payload = json!(Issued {
            ticket: self,
            tenant_id
        })
        .to_string();
        let ticket = manager.issue_ticket(LINK_PURPOSE, &payload, LINK_LIFE);
        let (base_url, ticket) = (base_url.trim_end_matches('/'), ticket.await?);
        Ok(format!("{base_url}/#login={}", ticket.expose()))
    }
}

/// What the cookie holds.
#[derive(Serialize, Deserialize)]
struct Login {
    key: String,
    token_digest: u128,
}

impl Page {
    /// The key that the browser is logged in with, if it sent both its cookie and its token.
    pub async fn login(&self, headers: &HeaderMap) -> Result<Option<Arc<ApiKey>>> {
        let Some(Ok(token)) = headers.get(TOKEN_HEADER).map(|token| token.to_str()) else {
            return Ok(None);
        };
        self.find_login(headers, Some(digest([token]))).await
    }

    /// The tenant by the cookie alone, for a navigation, which can carry no token.
    pub async fn visitor(&self, headers: &HeaderMap) -> Result<Option<String>> {
        let key = self.find_login(headers, None).await?;
        Ok(key.and_then(|key| key.scope.tenant().map(str::to_owned)))
    }

    async fn find_login(
        &self,
        headers: &HeaderMap,
        token_digest: Option<u128>,
    ) -> Result<Option<Arc<ApiKey>>> {
        let login = (self.cookie.values(headers))
            .filter_map(|sealed| self.manager.unseal(LOGIN_PURPOSE, sealed))
            .filter_map(|plain| serde_json::from_slice::<Login>(&plain).ok())
            .find(|login| token_digest.is_none_or(|digest| digest == login.token_digest));
        match login {
            Some(login) => self.manager.authenticate(&login.key).await,
            None => Ok(None),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Presented {
    ticket: String,
}

pub(super) async fn log_in(
    State(page): State<Arc<Page>>,
    headers: HeaderMap,
    body: Result<Json<Presented>, JsonRejection>,
) -> Response {
    let Json(Presented { ticket }) = match body {
        Ok(body) => body,
        Err(rejection) => {
            let error = Error::new(Code::InvalidInput, r#"expected {"ticket": "…"} as JSON"#);
            return refuse(rejection.status(), &error);
        }
    };
    let manager = &page.manager;
    let ticket = match Ticket::redeem(manager, &ticket).await {
        Ok(Some(ticket)) => ticket,
        Ok(None) => {
            let error = Error::new(Code::NotAllowed, "this link was used, or has expired")
                .with_hint("make a new one with `mcpkeep open`");
            return refuse(StatusCode::FORBIDDEN, &error);
        }
        Err(error) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &error),
    };
    let spent_nonce = match ticket.admit(&page, &headers).await {
        Ok(cookie) => cookie,
        Err(error) => return refuse(StatusCode::FORBIDDEN, &error),
    };
    let life = Duration::from_secs(LOGIN_SECONDS.into());
    let key = match manager.create_login(&ticket.tenant, life).await {
        Ok(made) => made.key,
        Err(error) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &error),
    };
    let token = manager.random_id() + &manager.random_id();
    let login = mcpkeep::Json::of(&Login {
        key: key.expose().to_owned(),
        token_digest: digest([token.as_str()]),
    });
    let sealed = manager.seal(LOGIN_PURPOSE, login.to_string().as_bytes());
    let cookies = [
        Some(page.cookie.set(&sealed, LOGIN_SECONDS.into())),
        spent_nonce,
    ];
    let cookies = cookies.into_iter().flatten().map(|line| (SET_COOKIE, line));
    let answer = json!({"token": token, "next": ticket.next});
    (AppendHeaders(cookies), Json(answer)).into_response()
}

pub(super) async fn log_out(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    let revoked = match page.login(&headers).await {
        Ok(Some(key)) => page.manager.revoke_key(&key.id).await,
        Ok(None) => {
            let error = Error::new(Code::NotAllowed, "this browser is not logged in");
            return refuse(StatusCode::FORBIDDEN, &error);
        }
        Err(error) => Err(error),
    };
    if let Err(error) = revoked {
        return refuse(StatusCode::SERVICE_UNAVAILABLE, &error);
    }
    let cookie = [(SET_COOKIE, page.cookie.set("", 0))];
    (StatusCode::NO_CONTENT, cookie).into_response()
}

fn refuse(status: StatusCode, error: &Error) -> Response {
    (status, Json(json!({"error": error}))).into_response()
}
