//! Keeps web pages from reaching us through a visitor's browser: the `Host` and `Origin` checks.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::problem::Problem;
use super::router::App;
use super::site::Site;

pub(super) fn check(site: &Site, headers: &HeaderMap) -> Result<(), Problem> {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let Some(host) = host.filter(|host| site.has_host(host)) else {
        return Err(Problem::forbidden(
            "the Host header names another site",
            "start `mcpkeep serve` with --public-url or --allow-host for that name",
        ));
    };
    let is_ours = |origin: &str| site.has_origin(origin, host);
    let mut origins = headers.get_all(ORIGIN).iter();
    match origins.all(|origin| origin.to_str().is_ok_and(is_ours)) {
        true => Ok(()),
        false => Err(Problem::forbidden(
            "the request comes from a page of another site",
            "call mcpkeep from a program, not from a web page",
        )),
    }
}

pub(super) async fn layer(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    match check(&app.site, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    }
}
