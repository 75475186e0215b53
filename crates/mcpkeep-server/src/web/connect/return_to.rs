//! Sending a browser back to the platform once its sign-in has ended. A cookie remembers where.

use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use mcpkeep::{CallbackPage, Link};
use url::{Url, form_urlencoded};

use crate::access::sealed;
use crate::digest::digest;
use crate::web::{Cookie, Page};

const PURPOSE: &str = "return-to";

/// A `Set-Cookie` value that says where to go once this attempt has ended.
pub(super) fn remember(page: &Page, attempt: &Link, return_to: &Url) -> Option<String> {
    let cookie = return_cookie(page, Url::parse(attempt.url()).ok()?.query()?)?;
    let sealed = sealed::seal(&page.manager, PURPOSE, return_to.as_str().as_bytes());
    let seconds = attempt.expires_at()?.as_second() - page.manager.now().as_second();
    // The cookie outlives the attempt, so that a person who is too late is also sent back.
    Some(cookie.set(&sealed, 2 * seconds))
}

/// The redirect for the callback with this query, if its sign-in has a `return_to`.
pub(crate) fn redirect(
    page: &Page,
    headers: &HeaderMap,
    query: &str,
    content: &CallbackPage,
) -> Option<Response> {
    // While the outcome is pending, the person stays on our page to reload it.
    let cookie = return_cookie(page, query).filter(|_| content.outcome != "pending")?;
    let sealed = cookie.values(headers).next()?;
    let plain = sealed::unseal(&page.manager, PURPOSE, sealed)?;
    let mut url = Url::parse(str::from_utf8(&plain).ok()?).ok()?;
    let code = content.error.as_ref().map(|error| error.code().to_string());
    url.query_pairs_mut()
        .append_pair("outcome", content.outcome)
        .extend_pairs(code.map(|code| ("error", code)));
    let expired = [(SET_COOKIE, cookie.set("", 0))];
    Some((expired, Redirect::to(url.as_str())).into_response())
}

/// A browser may have several attempts under way, so the cookie is named after the OAuth `state`.
fn return_cookie(page: &Page, query: &str) -> Option<Cookie> {
    let (_, state) = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "state")?;
    let suffix = format!("return-{:08x}", digest([&*state]) >> 96);
    Some(page.cookie.beside(&suffix))
}
