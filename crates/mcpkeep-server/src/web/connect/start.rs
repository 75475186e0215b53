//! `/connect/{id}`: the link that people are given.

use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use mcpkeep::{Code, Error};
use serde::Deserialize;

use super::{ATTEMPT_SECONDS, Connect, binding, browser_cookie, id_in, is_id, platform, return_to};
use crate::web::callback::{describe, show};
use crate::web::{Login, Page};

#[derive(Deserialize)]
pub(super) struct StartQuery {
    return_to: Option<String>,
    /// Set by a page link, so that a browser is not sent to the platform again and again.
    returned: Option<String>,
}

pub(super) async fn start(
    State(page): State<Arc<Page>>,
    id: Result<Path<String>, PathRejection>,
    query: Result<Query<StartQuery>, QueryRejection>,
    headers: HeaderMap,
) -> Response {
    let id = id.ok().map(|Path(id)| id).filter(|id| is_id(id));
    let (Some(connect), Some(id), Ok(Query(query))) = (&page.connect, id, query) else {
        let text = "Check that all of it was copied, or ask for a new one.";
        return error_page(
            &page,
            StatusCode::NOT_FOUND,
            "This is not a sign-in link",
            text,
        );
    };
    let starting = begin(&page, connect, &id, query, &headers).await;
    starting.unwrap_or_else(|error| show(&page, &describe(Err(error))))
}

async fn begin(
    page: &Page,
    connect: &Connect,
    id: &str,
    query: StartQuery,
    headers: &HeaderMap,
) -> Result<Response, Error> {
    let return_to = query.return_to.map(|url| connect.allowed_return(&url));
    let return_to = return_to.transpose()?;
    let to_platform = || {
        let leaving = platform::redirect(page, headers, Some(id), return_to.as_ref());
        leaving.filter(|_| query.returned.is_none())
    };
    // A link preview has no login cookie, so it stops here without a read of the store.
    let login = page.login_by_cookie(headers).await?;
    let now = page.manager.now();
    let Some(Login { tenant, .. }) = login.filter(|login| login.may_start(id, now)) else {
        let text = "This link works only in a browser that is logged in to the account it was \
            made for. Start the sign-in again from the application that gave you the link.";
        let log_in_first = || error_page(page, StatusCode::FORBIDDEN, "Log in first", text);
        return Ok(to_platform().unwrap_or_else(log_in_first));
    };

    let cookie = browser_cookie(page);
    let browser =
        id_in(&cookie, headers).map_or_else(|| page.manager.db().random_id(), str::to_owned);
    let (binding, tenant) = (binding(&tenant, &browser), page.manager.tenant(&tenant)?);
    Ok(match tenant.start_sign_in(id, &binding).await {
        Ok(link) => {
            let cookies = [
                Some(cookie.set(&browser, ATTEMPT_SECONDS)),
                return_to.and_then(|url| return_to::remember(page, &link, &url)),
            ];
            let cookies = cookies.into_iter().flatten().map(|line| (SET_COOKIE, line));
            (AppendHeaders(cookies), Redirect::to(link.url())).into_response()
        }
        // The link is another tenant's. The person may have switched accounts at the platform.
        Err(error) if error.code() == Code::NotAllowed => to_platform().unwrap_or_else(|| {
            let text = "It was made for another account, or is no longer needed. Nothing has \
                been shared. If someone sent it to you, do not sign in for them.";
            error_page(
                page,
                StatusCode::NOT_FOUND,
                "This link is not for you",
                text,
            )
        }),
        Err(error) => return Err(error),
    })
}

fn error_page(page: &Page, status: StatusCode, title: &str, text: &str) -> Response {
    let mut content = describe(Err(Error::new(Code::NotAllowed, title)));
    (content.status, content.error) = (status.as_u16(), None);
    (content.title, content.text) = (title.to_owned(), text.to_owned());
    show(page, &content)
}
