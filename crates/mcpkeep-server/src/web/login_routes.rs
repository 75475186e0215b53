//! `/page/login` and `/page/logout`, which the page's script calls.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use mcpkeep::{Code, Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Page, Ticket};
use crate::problem::Problem;
use crate::web::connect::{Connect, platform};

/// Tells a page that is not logged in whether it can log in through the platform.
pub(super) async fn describe(State(page): State<Arc<Page>>) -> Json<Value> {
    let has_login_url = page.connect.as_ref().is_some_and(Connect::has_login_url);
    Json(json!({"has_login_url": has_login_url, "name": page.brand.name}))
}

#[derive(Deserialize)]
pub(super) struct Presented {
    ticket: String,
}

pub(super) async fn log_in(
    State(page): State<Arc<Page>>,
    headers: HeaderMap,
    body: Result<Json<Presented>, JsonRejection>,
) -> Result<Response, Problem> {
    let Json(Presented { ticket }) = body.map_err(|rejection| {
        let error = Error::new(Code::InvalidInput, r#"expected {"ticket": "…"} as JSON"#);
        Problem::from(error).with_status(rejection.status())
    })?;
    exchange(&page, &ticket, &headers).await.map_err(problem)
}

/// Exchanges a link's one-time ticket for a login.
async fn exchange(page: &Page, presented: &str, headers: &HeaderMap) -> Result<Response> {
    let spent = || {
        Error::new(Code::NotAllowed, "this link was used, or has expired")
            .with_hint("ask for a new link")
    };
    let current = page.login_by_cookie(headers).await?;
    let ticket = Ticket::redeem(&page.manager, presented).await?;
    let ticket = ticket.ok_or_else(spent)?;
    let access = page.resolve(ticket.access.clone(), &ticket.tenant);
    let access = access.ok_or_else(spent)?;
    let mut cookies = Vec::from_iter(platform::check_nonce(
        &ticket,
        page,
        headers,
        current.as_ref(),
    )?);

    let needs_login = match current {
        // The browser changes tenant, so the tabs of the previous one must stop working.
        Some(login) if login.tenant != ticket.tenant => {
            match page.keys.revoke(&login.key.id).await {
                // That code means that another tab has just revoked it.
                Err(error) if error.code() != Code::InvalidInput => return Err(error),
                _ => true,
            }
        }
        // A login to the whole page covers every sign-in. It is kept, since open tabs depend on it.
        Some(login) => access == Access::Console || !login.is_console(),
        None => true,
    };
    let mut token = None;
    if needs_login {
        let (cookie, new_token) = page.create_login(&ticket, access).await?;
        cookies.insert(0, cookie);
        token = new_token;
    }
    let cookies = cookies.into_iter().map(|line| (SET_COOKIE, line));
    let answer = json!({"token": token, "next": ticket.next});
    Ok((AppendHeaders(cookies), Json(answer)).into_response())
}

pub(super) async fn log_out(
    State(page): State<Arc<Page>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let key = page.console_key(&headers).await.map_err(problem)?;
    let key = key.ok_or_else(|| Error::new(Code::NotAllowed, "this browser is not logged in"))?;
    page.keys.revoke(&key.id).await.map_err(problem)?;
    let cookie = [(SET_COOKIE, page.cookie.set("", 0))];
    Ok((StatusCode::NO_CONTENT, cookie).into_response())
}

/// The page's script takes a 4xx to mean a bad link, and a 5xx to mean that it may try again.
fn problem(error: Error) -> Problem {
    match error.code() {
        Code::NotAllowed => error.into(),
        _ => Problem::from(error).with_status(StatusCode::SERVICE_UNAVAILABLE),
    }
}
