//! Every route, and what stands in front of it.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Router, middleware};
use mcpkeep::Manager;

use super::guard::{self, Guard};
use super::limits::Limiter;
use super::mcp;
use super::problem::Problem;
use crate::api::{self, Api};
use crate::connect::client_metadata;
use crate::endpoint::Service;
use crate::{page, telemetry};

/// What the MCP routes and the guard are given.
pub(super) struct App {
    pub service: Arc<Service>,
    pub guard: Guard,
    pub sessions: mcp::Sessions,
    pub limiter: Arc<Limiter>,
    /// Opens the MCP routes, and nothing else.
    pub keyless_tenant: Option<String>,
}

impl App {
    pub fn manager(&self) -> &Manager {
        &self.service.endpoint.manager
    }
}

pub(super) fn router(app: Arc<App>, api: Api) -> Router {
    let probes = telemetry::routes(app.service.clone());
    mcp::routes()
        .with_state(app.clone())
        .merge(page::router(api.page.clone()))
        .merge(client_metadata::route(
            &api.url,
            &api.options.allowed_redirect_uris,
        ))
        .merge(api::router(api))
        .fallback(nothing_here)
        .layer(middleware::from_fn_with_state(app, guard::layer))
        .merge(probes)
        .method_not_allowed_fallback(wrong_method)
}

async fn nothing_here() -> Problem {
    let hint = "MCP is served at /mcp, and /openapi.json describes the REST API";
    Problem::invalid("there is nothing at this path", hint).with_status(StatusCode::NOT_FOUND)
}

async fn wrong_method() -> Problem {
    let hint = "the header Allow lists those that it takes";
    Problem::invalid("this path does not take that method", hint)
        .with_status(StatusCode::METHOD_NOT_ALLOWED)
}
