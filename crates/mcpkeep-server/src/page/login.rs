//! A one-time link becomes a cookie and a token.
//!
//! Cookies ignore ports, so every program that serves on this host is sent ours. The token stays in
//! the origin's storage, and neither is of use without the other. The cookie is sealed and nothing
//! is kept here, so a login outlives the process.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use mcpkeep::{Code, Error, Manager, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::Page;
use crate::digest::digest;

const TOKEN_HEADER: &str = "mcpkeep-page-token";
const LINK_PURPOSE: &str = "page-link";
const LOGIN_PURPOSE: &str = "page-login";
pub(crate) const LINK_LIFE: Duration = Duration::from_secs(3600);
const LOGIN_SECONDS: i64 = 30 * 24 * 3600;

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

impl Ticket {
    pub async fn link(&self, manager: &Manager, base_url: &str) -> Result<String> {
        let payload = json!(self).to_string();
        let ticket = manager.issue_ticket(LINK_PURPOSE, &payload, LINK_LIFE);
        let (base_url, ticket) = (base_url.trim_end_matches('/'), ticket.await?);
        Ok(format!("{base_url}/#login={}", ticket.expose()))
    }
}

pub(crate) struct Cookie {
    name: String,
    attributes: String,
}

impl Cookie {
    /// It is named after the URL, so that instances on one host do not evict each other.
    pub fn at(base_url: &str) -> Self {
        let url = Url::parse(base_url).ok();
        let path = url.as_ref().map(Url::path);
        let path = path.filter(|path| !path.contains(';')).unwrap_or("/");
        let is_https = url.as_ref().is_some_and(|url| url.scheme() == "https");
        // A browser takes a `__Host-` cookie from no sibling domain.
        let (prefix, secure) = match (is_https, path) {
            (true, "/") => ("__Host-", "; Secure"),
            (true, _) => ("__Secure-", "; Secure"),
            (false, _) => ("", ""),
        };
        Self {
            name: format!("{prefix}mcpkeep-{:08x}", digest([base_url]) >> 96),
            attributes: format!("Path={path}; HttpOnly; SameSite=Lax{secure}"),
        }
    }

    /// Another cookie of the same instance.
    pub fn beside(&self, suffix: &str) -> Self {
        Self {
            name: format!("{}-{suffix}", self.name),
            attributes: self.attributes.clone(),
        }
    }

    pub fn set(&self, value: &str, seconds: i64) -> String {
        let Self { name, attributes } = self;
        format!("{name}={value}; Max-Age={seconds}; {attributes}")
    }

    /// Other programs' cookies share the header, and need not be ASCII.
    pub fn values<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        let lines = headers.get_all(COOKIE).into_iter();
        lines
            .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'))
            .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
            .filter_map(|(name, value)| (name == self.name).then_some(value))
    }
}

/// What the cookie holds.
#[derive(Serialize, Deserialize)]
struct Login {
    tenant: String,
    token_digest: u128,
    expires_at: i64,
}

pub(super) fn tenant_of(page: &Page, headers: &HeaderMap) -> Option<String> {
    let token_digest = digest([headers.get(TOKEN_HEADER)?.to_str().ok()?]);
    let login = logins(page, headers).find(|login| login.token_digest == token_digest);
    login.map(|login| login.tenant)
}

pub(super) fn visitor(page: &Page, headers: &HeaderMap) -> Option<String> {
    logins(page, headers).next().map(|login| login.tenant)
}

fn logins<'a>(page: &'a Page, headers: &'a HeaderMap) -> impl Iterator<Item = Login> {
    let now = page.manager.now().as_second();
    page.cookie
        .values(headers)
        .filter_map(|sealed| page.manager.unseal(LOGIN_PURPOSE, sealed))
        .filter_map(|plain| serde_json::from_slice::<Login>(&plain).ok())
        .filter(move |login| now < login.expires_at)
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
    let read = |payload: String| serde_json::from_str::<Ticket>(&payload).ok();
    let redeemed = manager.redeem_ticket(LINK_PURPOSE, &ticket).await;
    let ticket = match redeemed.map(|payload| payload.and_then(read)) {
        Ok(Some(ticket)) => ticket,
        Ok(None) => {
            let error = Error::new(Code::NotAllowed, "this link was used, or has expired")
                .with_hint("make a new one with `mcpkeep open`");
            return refuse(StatusCode::FORBIDDEN, &error);
        }
        Err(error) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &error),
    };
    let spent_nonce = match ticket.admit(&page, &headers) {
        Ok(cookie) => cookie,
        Err(error) => return refuse(StatusCode::FORBIDDEN, &error),
    };
    let token = manager.random_id() + &manager.random_id();
    let login = mcpkeep::Json::of(&Login {
        tenant: ticket.tenant,
        token_digest: digest([token.as_str()]),
        expires_at: manager.now().as_second() + LOGIN_SECONDS,
    });
    let sealed = manager.seal(LOGIN_PURPOSE, login.to_string().as_bytes());
    let cookies = [Some(page.cookie.set(&sealed, LOGIN_SECONDS)), spent_nonce];
    let cookies = cookies.into_iter().flatten().map(|line| (SET_COOKIE, line));
    let answer = json!({"token": token, "next": ticket.next});
    (AppendHeaders(cookies), Json(answer)).into_response()
}

pub(super) async fn log_out(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    if page.tenant_of(&headers).is_none() {
        let error = Error::new(Code::NotAllowed, "this browser is not logged in");
        return refuse(StatusCode::FORBIDDEN, &error);
    }
    let cookie = [(SET_COOKIE, page.cookie.set("", 0))];
    (StatusCode::NO_CONTENT, cookie).into_response()
}

fn refuse(status: StatusCode, error: &Error) -> Response {
    (status, Json(json!({"error": error}))).into_response()
}
