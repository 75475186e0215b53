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
use crate::connect::Connect;

/// Tells a page with no login which way in to offer.
pub(super) async fn describe(State(page): State<Arc<Page>>) -> Json<Value> {
    let has_login_url = page.connect.as_ref().is_some_and(Connect::has_login_url);
    Json(json!({"has_login_url": has_login_url}))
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
    let exchanged = exchange(&page, &ticket, &headers).await;
    exchanged.unwrap_or_else(|error| match error.code() {
        Code::NotAllowed => refuse(StatusCode::FORBIDDEN, &error),
        _ => refuse(StatusCode::SERVICE_UNAVAILABLE, &error),
    })
}

/// Spends a link's ticket on a login.
async fn exchange(page: &Page, presented: &str, headers: &HeaderMap) -> Result<Response> {
    let spent = || {
        Error::new(Code::NotAllowed, "this link was used, or has expired")
            .with_hint("make a new one with `mcpkeep open`")
    };
    let current = page.visitor(headers).await?;
    let ticket = Ticket::redeem(&page.manager, presented).await?;
    let ticket = ticket.ok_or_else(spent)?;
    let access = page.resolve(ticket.access.clone(), &ticket.tenant);
    let access = access.ok_or_else(spent)?;
    let mut cookies = Vec::from_iter(ticket.admit(page, headers, current.as_ref())?);

    let needs_login = match current {
        // Another person has the browser now, so the tabs of the one before must stop working.
        Some(login) if login.tenant != ticket.tenant => {
            match page.manager.revoke_key(&login.key.id).await {
                // That code means that another tab has just revoked it.
                Err(error) if error.code() != Code::InvalidInput => return Err(error),
                _ => true,
            }
        }
        // A console covers every sign-in, and its open tabs need the cookie that they have.
        Some(login) => access == Access::Console || !login.is_console(),
        None => true,
    };
    let mut token = None;
    if needs_login {
        let login = page.create_login(&ticket, access).await?;
        cookies.insert(0, login.set_cookie);
        token = login.token;
    }
    let cookies = cookies.into_iter().map(|line| (SET_COOKIE, line));
    let answer = json!({"token": token, "next": ticket.next});
    Ok((AppendHeaders(cookies), Json(answer)).into_response())
}

pub(super) async fn log_out(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    let revoked = match page.console_key(&headers).await {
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
