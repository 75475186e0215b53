//! The OAuth callback, where a provider sends the browser at the end of a sign-in.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use mcpkeep::hint::Worded;
use mcpkeep::{CallbackPage, Result, SignedIn};

use super::connect::{self, return_to};
use super::{CALLBACK_PATH, Page};
use crate::hints::PageReader;

pub(super) async fn finish(
    State(page): State<Arc<Page>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let query = query.unwrap_or_default();
    let content = describe(complete(&page, &headers, &query).await);
    return_to::redirect(&page, &headers, &query, &content).unwrap_or_else(|| show(&content))
}

/// With a public URL, only the browser that began a sign-in may complete it.
async fn complete(page: &Page, headers: &HeaderMap, query: &str) -> Result<SignedIn> {
    let (manager, url) = (
        &page.manager,
        format!("{}{CALLBACK_PATH}?{query}", page.base_url),
    );
    if page.connect.is_none() {
        return manager.complete_sign_in(&url).await;
    }
    let browser = connect::binding_in(page, headers).await?;
    manager
        .complete_sign_in_from(browser.as_deref(), &url)
        .await
}

/// What to tell the person about the outcome of a sign-in.
pub(super) fn describe(outcome: Result<SignedIn>) -> CallbackPage {
    let outcome = outcome.map(|signed_in| signed_in.worded(&PageReader));
    CallbackPage::new(&outcome.map_err(|error| error.worded(&PageReader)))
}

pub(super) fn show(content: &CallbackPage) -> Response {
    let status = StatusCode::from_u16(content.status).unwrap_or_default();
    (status, Html(draw(content).into_string())).into_response()
}

/// Unlike the library's callback page, this one reports the outcome to the Connect page.
fn draw(content: &CallbackPage) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (content.title) " · mcpkeep" }
                link rel="icon" href="../assets/logo.svg";
                link rel="stylesheet" href="../assets/styles/base.css";
                script type="module" src="../assets/callback.js" {}
            }
            body {
                main.lone data-outcome=(content.outcome) {
                    img src="../assets/logo.svg" alt="" width="40" height="40";
                    h1 { (content.title) }
                    p { (content.text) }
                    @if let Some(error) = &content.error {
                        p { "Reason: " (error.message()) "." }
                        @if let Some(hint) = error.hint() { p { "Next: " (hint) "." } }
                    }
                }
            }
        }
    }
}
