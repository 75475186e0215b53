//! Every route, and what stands in front of it.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use hyper::body::Incoming;
use mcpkeep::Manager;
use tower_service::Service as _;

use super::limits::Limiter;
use super::problem::Problem;
use super::site::Site;
use super::waking::Gate;
use super::{guard, mcp};
use crate::api::{self, Api};
use crate::connect::client_metadata;
use crate::endpoint::Service;
use crate::{page, telemetry};

/// What the MCP routes and the guard are given.
pub(super) struct App {
    pub service: Arc<Service>,
    pub site: Site,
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

/// MCP is told apart by hand, since every call would pay for the router's boxes and copies.
pub(super) struct Routes {
    app: Arc<App>,
    others: Router,
}

impl Routes {
    pub fn new(app: App, api: Api) -> Arc<Self> {
        let app = Arc::new(app);
        let others = router(app.clone(), api);
        Arc::new(Self { app, others })
    }

    pub async fn answer(
        &self,
        request: Request<Incoming>,
        gate: &Gate,
    ) -> Result<Response, Infallible> {
        match mcp::is_ours(request.uri().path()) {
            true => Ok(gate
                .run(pin!(mcp::handle(&self.app, request)))
                .await
                .into_response()),
            false => Box::pin(self.others.clone().call(request)).await,
        }
    }
}

fn router(app: Arc<App>, api: Api) -> Router {
    let probes = telemetry::routes(app.service.clone());
    page::router(api.page.clone())
        .merge(client_metadata::route(
            &api.url,
            &api.options.allowed_redirect_uris,
        ))
        .merge(api::router(api))
        .fallback(nothing_here)
        .layer(middleware::from_fn_with_state(app, guard::layer))
        .merge(probes)
        .method_not_allowed_fallback(async || wrong_method())
}

async fn nothing_here() -> Problem {
    let hint = "MCP is served at /mcp, and /openapi.json describes the REST API";
    Problem::invalid("there is nothing at this path", hint).with_status(StatusCode::NOT_FOUND)
}

pub(super) fn wrong_method() -> Problem {
    let hint = "the header Allow lists those that it takes";
    Problem::invalid("this path does not take that method", hint)
        .with_status(StatusCode::METHOD_NOT_ALLOWED)
}
