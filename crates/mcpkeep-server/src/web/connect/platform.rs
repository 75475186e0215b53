//! Logging a browser in through the operator's platform, which sends it back with a page link.
//!
//! A page link logs in whoever opens it, and a tenant could pass its own on to a stranger. So the
//! browser gets a nonce in a cookie before it leaves, and the link works only with that cookie.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use mcpkeep::{Code, Error, Result};
use url::Url;

use super::id_in;
use crate::web::{Cookie, Login, Page, Ticket};

/// Time to log in at the platform, or to sign up there.
const NONCE_SECONDS: i64 = 3600;

/// Checks that this browser may use the ticket. Returns any `Set-Cookie` that clears the nonce.
pub(crate) fn check_nonce(
    ticket: &Ticket,
    page: &Page,
    headers: &HeaderMap,
    login: Option<&Login>,
) -> Result<Option<String>> {
    let Some(nonce) = &ticket.nonce else {
        return Ok(None);
    };
    let cookie = nonce_cookie(page);
    // If two tabs left together, the first to return has cleared the nonce and logged in.
    if id_in(&cookie, headers) == Some(nonce.as_str())
        || login.is_some_and(|login| login.tenant == ticket.tenant && login.access.is_some())
    {
        return Ok(Some(cookie.set("", 0)));
    }
    let error = Error::new(Code::NotAllowed, "this link was made for another browser");
    Err(error.with_hint("start again from the application, in this browser"))
}

/// `/connect`: sends a browser to the platform to log in, or else to the page.
pub(super) async fn log_in(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    let leaving = redirect(&page, &headers, None, None);
    leaving.unwrap_or_else(|| Redirect::to(&format!("{}/", page.base_url)).into_response())
}

/// The redirect to the platform, if there is one.
pub(crate) fn redirect(
    page: &Page,
    headers: &HeaderMap,
    sign_in: Option<&str>,
    return_to: Option<&Url>,
) -> Option<Response> {
    let mut url = page.connect.as_ref()?.login_url.clone()?;
    let cookie = nonce_cookie(page);
    let nonce =
        id_in(&cookie, headers).map_or_else(|| page.manager.db().random_id(), str::to_owned);
    url.query_pairs_mut()
        .append_pair("nonce", &nonce)
        .extend_pairs(sign_in.map(|id| ("sign_in", id)))
        .extend_pairs(return_to.map(|url| ("return_to", url)));
    let cookie = [(SET_COOKIE, cookie.set(&nonce, NONCE_SECONDS))];
    Some((cookie, Redirect::to(url.as_str())).into_response())
}

fn nonce_cookie(page: &Page) -> Cookie {
    page.cookie.beside("nonce")
}
