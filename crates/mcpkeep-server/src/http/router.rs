//! Every route, and what stands in front of it.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use mcpkeep::{CallbackPage, Code, Error, Manager};

use super::guard::{self, Guard};
use super::mcp;
use super::problem::Problem;
use crate::endpoint::Service;

pub(super) const CALLBACK_PATH: &str = "/oauth/callback";

/// What every handler is given.
pub(super) struct App {
    pub service: Arc<Service>,
    pub guard: Guard,
    pub sessions: mcp::Sessions,
    pub redirect_uri: String,
    /// Opens the MCP routes, and nothing else.
    pub keyless_tenant: Option<String>,
}

impl App {
    pub fn manager(&self) -> &Manager {
        &self.service.endpoint.manager
    }
}

pub(super) fn router(app: Arc<App>) -> Router {
    Router::new()
        .merge(mcp::routes())
        .route(
            CALLBACK_PATH,
            get(callback).head(StatusCode::METHOD_NOT_ALLOWED),
        )
        .fallback(nothing_here)
        .layer(middleware::from_fn_with_state(app.clone(), guard::layer))
        // A probe may call us by any name, and learns nothing.
        .route("/healthz", get("ok\n"))
        .with_state(app)
}

async fn callback(State(app): State<Arc<App>>, RawQuery(query): RawQuery) -> Response {
    let url = format!("{}?{}", app.redirect_uri, query.unwrap_or_default());
    let page = CallbackPage::new(&app.manager().complete_sign_in(&url).await);
    let status = StatusCode::from_u16(page.status).unwrap_or_default();
    let headers = AppendHeaders(CallbackPage::HEADERS.iter().copied());
    (status, headers, axum::body::Body::from(page.html)).into_response()
}

async fn nothing_here() -> Problem {
    let error = Error::new(Code::InvalidInput, "there is nothing at this path")
        .with_hint("MCP is served at /mcp, /mcp/AGENT and /mcp/AGENT/SERVER");
    Problem(StatusCode::NOT_FOUND, error)
}
