//! Refuses a query parameter that the OpenAPI document does not give its route, so that a misspelt
//! filter or `dry_run` is never ignored.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use mcpkeep::text::excerpt;
use serde_json::Value;
use url::form_urlencoded;

use crate::problem::Problem;

/// A middleware, whose state is the document's `paths`.
pub(super) async fn check(
    State(paths): State<Arc<Value>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if let Some(query) = request.uri().query() {
        let method = match *request.method() {
            Method::HEAD => "get".to_owned(),
            ref other => other.as_str().to_ascii_lowercase(),
        };
        // A method that the route lacks is left to get its 405.
        if let Some(operation) = paths[route.as_str()].get(method) {
            check_query(operation, query)?;
        }
    }
    Ok(next.run(request).await)
}

fn check_query(operation: &Value, query: &str) -> Result<(), Problem> {
    let parameters = operation["parameters"].as_array().into_iter().flatten();
    let known: Vec<&str> = parameters
        .filter(|parameter| parameter["in"] == "query")
        .filter_map(|parameter| parameter["name"].as_str())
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
