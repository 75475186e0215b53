//! Refuses a query parameter that the OpenAPI document does not give its route, so that a misspelt
//! filter or `dry_run` is never ignored.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use mcpkeep::text::excerpt;
use url::form_urlencoded;
use utoipa::openapi::path::{Operation, ParameterIn, PathItem};
use utoipa::openapi::{OpenApi, RefOr};

use crate::problem::Problem;

/// A middleware.
pub(super) async fn check(
    State(described): State<Arc<OpenApi>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // A method that the route lacks is left to get its 405.
    if let Some(query) = request.uri().query()
        && let Some(path) = described.paths.get_path_item(route.as_str())
        && let Some(operation) = operation_for(path, request.method())
    {
        check_query(operation, query)?;
    }
    Ok(next.run(request).await)
}

fn operation_for<'a>(path: &'a PathItem, method: &Method) -> Option<&'a Operation> {
    match *method {
        Method::GET | Method::HEAD => path.get.as_ref(),
        Method::PUT => path.put.as_ref(),
        Method::POST => path.post.as_ref(),
        Method::PATCH => path.patch.as_ref(),
        Method::DELETE => path.delete.as_ref(),
        _ => None,
    }
}

fn check_query(operation: &Operation, query: &str) -> Result<(), Problem> {
    let known: Vec<&str> = (operation.parameters.iter().flatten())
        .filter_map(|parameter| match parameter {
            RefOr::T(it) if it.parameter_in == ParameterIn::Query => Some(it.name.as_str()),
            _ => None,
        })
        .collect();
    let mut names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let Some(unknown) = names.find(|name| !known.contains(&name.as_ref())) else {
        return Ok(());
    };
    let hint = match known.is_empty() {
        true => "this route takes no query".to_owned(),
        false => format!("this route takes `{}`", known.join("`, `")),
    };
    let name = excerpt(&unknown, 60);
    let message = format!("the query parameter `{name}` has no meaning here");
    Err(Problem::invalid(message, hint).about(name))
}
