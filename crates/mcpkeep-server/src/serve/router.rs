//! Which handler answers a request.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::map_request_with_state;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use mcpkeep::protocol::ModelReader;
use tower_service::Service as _;

use super::probes::{self, Readiness};
use super::when_woken::poll_when_woken;
use crate::access::peers::Peer;
use crate::hints::{reader_for, with_reader};
use crate::mcp_http::{self, McpHttp};
use crate::oauth::{self, Issuer};
use crate::problem::Problem;
use crate::rest::{self, Api};
use crate::web;
use crate::web::connect::client_metadata;

/// MCP requests bypass the router, whose boxing and copying would slow every tool call.
pub(super) struct Routes {
    mcp: Arc<McpHttp>,
    others: Router,
}

impl Routes {
    pub fn new(mcp: McpHttp, api: Api, issuer: Issuer, readiness: Arc<Readiness>) -> Arc<Self> {
        let (mcp, redirect_uris) = (Arc::new(mcp), &api.options.allowed_redirect_uris);
        let others = web::router(api.page.clone())
            .merge(client_metadata::route(&api.page, redirect_uris))
            .merge(oauth::router(issuer))
            .merge(rest::router(api))
            .fallback(nothing_here)
            .layer(map_request_with_state(mcp.clone(), check_site))
            .merge(probes::routes(mcp.service.clone(), readiness))
            .method_not_allowed_fallback(async || Problem::wrong_method());
        Arc::new(Self { mcp, others })
    }

    pub async fn answer(
        &self,
        mut request: Request<Incoming>,
        peer: &Arc<Peer>,
    ) -> Result<Response, Infallible> {
        if mcp_http::path::is_ours(request.uri().path()) {
            let answering =
                mcp_http::handle(&self.mcp, request, peer).map(IntoResponse::into_response);
            let answering = pin!(with_reader(&ModelReader, answering));
            return Ok(poll_when_woken(answering).await);
        }
        request.extensions_mut().insert(peer.clone());
        let reader = reader_for(request.headers());
        Box::pin(with_reader(reader, self.others.clone().call(request))).await
    }
}

async fn check_site(State(mcp): State<Arc<McpHttp>>, request: Request) -> Result<Request, Problem> {
    mcp.site.check(request.headers()).map(|()| request)
}

async fn nothing_here() -> Problem {
    let hint = "MCP is served at /mcp, and /openapi.json describes the REST API";
    Problem::invalid("there is nothing at this path", hint).with_status(StatusCode::NOT_FOUND)
}
