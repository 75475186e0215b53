//! The REST API.
//!
//! [`Api`] is the state of every handler. The extractor that a handler takes from [`caller`]
//! decides who may call it.

mod agents;
mod caller;
mod calls;
mod catalog;
mod history;
mod input;
mod instance;
mod keys;
mod metering;
mod openapi;
mod overview;
mod paging;
mod progress;
mod prompts;
mod query_names;
mod resources;
mod schema;
mod server_logs;
mod servers;
mod sign_in;
mod spec;
mod stream;
mod tenants;
mod tools;
mod webhooks;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use bytes::Bytes;
use mcpkeep::Manager;
use mcpkeep::hint::Worded;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::access::limits::Limiter;
use crate::hints::for_caller;
use crate::mcp::Service;
use crate::options::HttpOptions;
use crate::problem::Problem;
use crate::web::Page;

const PRIVATE: [(&str, &str); 2] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
];

/// What the API's handlers are given.
pub(crate) struct Api {
    pub service: Arc<Service>,
    pub page: Arc<Page>,
    pub limiter: Arc<Limiter>,
    pub options: HttpOptions,
    pub redirect_uri: String,
}

impl Api {
    fn manager(&self) -> &Manager {
        &self.service.config.manager
    }
}

type Reply<T> = Result<axum::Json<T>, Problem>;

/// A successful reply that may hold errors, whose hints are worded for the caller.
fn reply<T: Worded>(value: T) -> Reply<T> {
    Ok(axum::Json(for_caller(value)))
}

pub(crate) fn router(api: Api) -> Router {
    let (router, described) = OpenApiRouter::with_openapi(openapi::Frame::openapi())
        .routes(routes!(agents::list_agents))
        .routes(routes!(agents::delete_agent))
        .routes(routes!(agents::list_servers, agents::reconcile))
        .routes(routes!(agents::check_servers))
        .routes(routes!(
            servers::get_server,
            servers::put_server,
            servers::patch_server,
            servers::remove_server
        ))
        .routes(routes!(servers::get_settings))
        .routes(routes!(server_logs::get_history))
        .routes(routes!(server_logs::list_log_lines))
        .routes(routes!(servers::enable))
        .routes(routes!(servers::disable))
        .routes(routes!(servers::reconnect))
        .routes(routes!(servers::check))
        .routes(routes!(sign_in::login))
        .routes(routes!(sign_in::cancel))
        .routes(routes!(sign_in::logout))
        .routes(routes!(sign_in::set_token))
        .routes(routes!(sign_in::set_client, sign_in::clear_client))
        .routes(routes!(sign_in::complete_sign_in))
        .routes(routes!(tools::list_tools))
        .routes(routes!(tools::get_toolset))
        .routes(routes!(tools::call_tool))
        .routes(routes!(tools::stream_call))
        .routes(routes!(tools::list_server_tools))
        .routes(routes!(tools::switch_tool))
        .routes(routes!(tools::approve))
        .routes(routes!(prompts::list_prompts))
        .routes(routes!(prompts::get_prompt))
        .routes(routes!(resources::list_resources))
        .routes(routes!(resources::list_resource_templates))
        .routes(routes!(resources::read_resource))
        .routes(routes!(calls::list_approvals))
        .routes(routes!(calls::decide_approval))
        .routes(routes!(calls::list_calls))
        .routes(routes!(calls::get_call))
        .routes(routes!(history::list_notices))
        .routes(routes!(history::list_events))
        .routes(routes!(history::list_server_events))
        .routes(routes!(stream::watch_agent))
        .routes(routes!(catalog::search_catalog))
        .routes(routes!(keys::list_keys, keys::create_key))
        .routes(routes!(keys::revoke_key))
        .routes(routes!(tenants::list_tenants, tenants::add_tenant))
        .routes(routes!(
            tenants::get_tenant,
            tenants::configure_tenant,
            tenants::remove_tenant
        ))
        .routes(routes!(tenants::end_logins))
        .routes(routes!(overview::list_all_servers))
        .routes(routes!(webhooks::list_webhooks, webhooks::create_webhook))
        .routes(routes!(webhooks::delete_webhook))
        .routes(routes!(instance::get_info))
        .routes(routes!(instance::create_page_link))
        .split_for_parts();
    let names = Arc::new(query_names::QueryNames::of(&described));
    // The document takes megabytes in any form but text, and most processes are never asked for it.
    let described = described.to_json().unwrap_or_default();
    let url = api.page.base_url.to_string();
    let document = Arc::new(LazyLock::new(move || openapi::finish(&described, &url)));
    router
        .route_layer(from_fn_with_state(names, query_names::check))
        .route_layer(from_fn(metering::hold_response))
        .route(
            "/openapi.json",
            get(async move || {
                (
                    [(CONTENT_TYPE, "application/json")],
                    Bytes::clone(&document),
                )
            }),
        )
        .layer(map_response(async |response: Response| (PRIVATE, response)))
        .with_state(Arc::new(api))
}
