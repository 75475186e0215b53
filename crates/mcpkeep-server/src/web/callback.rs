//! The OAuth callback, where a provider sends the browser at the end of a sign-in.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use maud::html;
use mcpkeep::hint::Worded;
use mcpkeep::{CallbackPage, Result, SignedIn};

use super::card::Card;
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
    return_to::redirect(&page, &headers, &query, &content).unwrap_or_else(|| show(&page, &content))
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

/// Unlike the library's callback page, this one reports the outcome to the Connect page.
pub(super) fn show(page: &Page, content: &CallbackPage) -> Response {
    let card = Card {
        status: StatusCode::from_u16(content.status).unwrap_or_default(),
        title: &content.title,
        script: Some(("callback.js", Some(content.outcome))),
        body: html! {
            p { (content.text) }
            @if let Some(error) = &content.error {
                p { "Reason: " (error.message()) "." }
                @if let Some(hint) = error.hint() { p { "Next: " (hint) "." } }
            }
        },
    };
    card.show(&page.brand)
}
