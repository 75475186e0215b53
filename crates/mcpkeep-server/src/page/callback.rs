//! Where a provider sends the browser back to.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::Html;
use maud::{DOCTYPE, Markup, html};
use mcpkeep::CallbackPage;

use super::{CALLBACK_PATH, Page};

pub(super) async fn finish(
    State(page): State<Arc<Page>>,
    RawQuery(query): RawQuery,
) -> (StatusCode, Html<String>) {
    let (base_url, query) = (&page.base_url, query.unwrap_or_default());
    let url = format!("{base_url}{CALLBACK_PATH}?{query}");
    let words = CallbackPage::new(&page.manager.complete_sign_in(&url).await);
    let status = StatusCode::from_u16(words.status).unwrap_or_default();
    (status, Html(draw(&words).into_string()))
}

/// Unlike the library's own document, this one reports to the Connect page.
pub(crate) fn draw(words: &CallbackPage) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (words.title) " · mcpkeep" }
                link rel="icon" href="../assets/logo.svg";
                link rel="stylesheet" href="../assets/styles/base.css";
                script type="module" src="../assets/callback.js" {}
            }
            body {
                main.lone data-outcome=(words.outcome) {
                    img src="../assets/logo.svg" alt="" width="40" height="40";
                    h1 { (words.title) }
                    p { (words.text) }
                    @if let Some(error) = &words.error {
                        p { "Reason: " (error.message()) "." }
                        @if let Some(hint) = error.hint() { p { "Next: " (hint) "." } }
                    }
                }
            }
        }
    }
}
