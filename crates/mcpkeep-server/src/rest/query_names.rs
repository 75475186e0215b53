//! Refuses a query parameter that the OpenAPI document does not give its route, so that a misspelt
//! filter or `dry_run` is never ignored.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use mcpkeep::text::excerpt;
use url::form_urlencoded;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use crate::problem::Problem;

/// The query parameters of each route and method.
pub(super) struct QueryNames(HashMap<(String, Method), Vec<String>>);

impl QueryNames {
    pub fn of(described: &OpenApi) -> Self {
        let mut names = HashMap::new();
        for (route, path) in &described.paths.paths {
            for (method, operation) in [
                (Method::GET, &path.get),
                (Method::HEAD, &path.get),
                (Method::PUT, &path.put),
                (Method::POST, &path.post),
                (Method::PATCH, &path.patch),
                (Method::DELETE, &path.delete),
            ] {
                if let Some(operation) = operation {
                    names.insert((route.clone(), method), names_in(operation));
                }
            }
        }
        Self(names)
    }
}

fn names_in(operation: &Operation) -> Vec<String> {
    (operation.parameters.iter().flatten())
        .filter_map(|parameter| match parameter {
            RefOr::T(it) if it.parameter_in == ParameterIn::Query => Some(it.name.clone()),
            _ => None,
        })
        .collect()
}

/// A middleware.
pub(super) async fn check(
    State(names): State<Arc<QueryNames>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // A method that the route lacks is left to get its 405.
    if let Some(query) = request.uri().query()
        && let Some(known) = (names.0).get(&(route.as_str().to_owned(), request.method().clone()))
    {
        check_query(known, query)?;
    }
    Ok(next.run(request).await)
}

fn check_query(known: &[String], query: &str) -> Result<(), Problem> {
    let mut names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let Some(unknown) = names.find(|name| known.iter().all(|it| it != name)) else {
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
