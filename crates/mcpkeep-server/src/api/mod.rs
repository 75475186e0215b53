//! The REST API. A handler names who may call it by what it extracts: see [`caller`].

mod actions;
mod agents;
mod caller;
mod catalog;
mod history;
mod input;
mod instance;
mod keys;
mod openapi;
mod paging;
mod query_names;
mod schema;
mod servers;
mod sign_in;
mod spec;
mod stream;
mod tenants;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use mcpkeep::Manager;
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;

use crate::HttpOptions;
use crate::endpoint::Service;
use crate::http::limits::Limiter;
use crate::http::problem::Problem;
use crate::page::Page;

/// What the API's handlers are given.
pub(crate) struct Api {
    pub service: Arc<Service>,
    pub page: Arc<Page>,
    pub limiter: Arc<Limiter>,
    pub options: HttpOptions,
    pub url: String,
    pub redirect_uri: String,
    /// Whether every caller has to be on this machine.
    pub is_local: bool,
}

impl Api {
    fn manager(&self) -> &Manager {
        &self.service.endpoint.manager
    }
}

type Routes = OpenApiRouter<Arc<Api>>;
type Reply<T> = Result<axum::Json<T>, Problem>;

pub(crate) fn router(api: Api) -> Router {
    let (router, described) = openapi::frame()
        .merge(agents::routes())
        .merge(servers::routes())
        .merge(actions::routes())
        .merge(sign_in::routes())
        .merge(tools::routes())
        .merge(history::routes())
        .merge(stream::routes())
        .merge(catalog::routes())
        .merge(keys::routes())
        .merge(tenants::routes())
        .merge(instance::routes())
        .split_for_parts();
    let document = openapi::finish(&described, &api.url);
    let paths = Arc::new(json!(described.paths));
    router
        .route_layer(from_fn_with_state(paths, query_names::check))
        .route(
            "/openapi.json",
            get(([(CONTENT_TYPE, "application/json")], document)),
        )
        .layer(map_response(keep_private))
        .with_state(Arc::new(api))
}

async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
