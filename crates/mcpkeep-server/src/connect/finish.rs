//! The callback, which only the browser that began the attempt may bring, and the way back to the
//! platform after it.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use mcpkeep::{CallbackPage, Link};
use url::{Url, form_urlencoded};

use super::{binding, browser_cookie, id_in};
use crate::digest::digest;
use crate::page::{CALLBACK_PATH, Cookie, Page, draw};

const RETURN_PURPOSE: &str = "return-to";

pub(crate) async fn finish(
    State(page): State<Arc<Page>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let (query, cookie) = (query.unwrap_or_default(), browser_cookie(&page));
    let url = format!("{}{CALLBACK_PATH}?{query}", page.base_url);
    let completing = async {
        let visitor = page.visitor(&headers).await?.zip(id_in(&cookie, &headers));
        let browser = visitor.map(|(login, browser)| binding(&login.tenant, browser));
        let manager = &page.manager;
        manager
            .complete_sign_in_from(browser.as_deref(), &url)
            .await
    };
    let outcome = completing.await;
    let words = CallbackPage::new(&outcome);

    // While the outcome is open, the person stays here to reload.
    let way_back = way_back(&page, &headers, &query).filter(|_| words.outcome != "pending");
    let Some((cookie, mut url)) = way_back else {
        return show(&words);
    };
    let code = words.error.as_ref().map(|error| error.code().to_string());
    url.query_pairs_mut()
        .append_pair("outcome", words.outcome)
        .extend_pairs(code.map(|code| ("error", code)));
    (
        [(SET_COOKIE, cookie.set("", 0))],
        Redirect::to(url.as_str()),
    )
        .into_response()
}

pub(super) fn show(words: &CallbackPage) -> Response {
    let status = StatusCode::from_u16(words.status).unwrap_or_default();
    (status, Html(draw(words).into_string())).into_response()
}

/// A cookie that says where to go once this attempt has ended.
pub(super) fn remember_return(page: &Page, attempt: &Link, return_to: &Url) -> Option<String> {
    let cookie = return_cookie(page, Url::parse(attempt.url()).ok()?.query()?)?;
    let sealed = page
        .manager
        .seal(RETURN_PURPOSE, return_to.as_str().as_bytes());
    let seconds = attempt.expires_at()?.as_second() - page.manager.now().as_second();
    // Long enough for a person who comes late to be sent back too.
    Some(cookie.set(&sealed, 2 * seconds))
}

fn way_back(page: &Page, headers: &HeaderMap, query: &str) -> Option<(Cookie, Url)> {
    let cookie = return_cookie(page, query)?;
    let plain = page
        .manager
        .unseal(RETURN_PURPOSE, cookie.values(headers).next()?)?;
    Some((cookie, Url::parse(str::from_utf8(&plain).ok()?).ok()?))
}

/// It is named after the attempt's `state`, since a browser may have several under way.
fn return_cookie(page: &Page, query: &str) -> Option<Cookie> {
    let (_, state) = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "state")?;
    Some(
        page.cookie
            .beside(&format!("return-{:08x}", digest([&*state]) >> 96)),
    )
}
