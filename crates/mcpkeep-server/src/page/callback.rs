//! Where a provider sends the browser back to.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::Html;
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
    (status, Html(words.html))
}
