//! Searching the catalog.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use mcpkeep::CatalogEntry;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::caller::Caller;
use super::input::InQuery;
use super::paging::Limit;
use super::{Api, Reply};

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub(super) struct CatalogSearch {
    /// A few words. Without any, the vetted entries are listed by id.
    query: String,
    /// The most entries to return. A search gives twenty by default.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Limit>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct CatalogMatches {
    servers: Vec<CatalogEntry>,
}

/// Search the catalog
///
/// To add an entry, put `{"catalog": id}` in place of a spec.
#[utoipa::path(get, path = "/v1/catalog", tag = "servers", params(CatalogSearch),
    responses((status = 200, description = "The best matches first", body = CatalogMatches)))]
pub(super) async fn search_catalog(
    State(api): State<Arc<Api>>,
    _: Caller,
    InQuery(CatalogSearch { query, limit }): InQuery<CatalogSearch>,
) -> Reply<CatalogMatches> {
    let limit = match query.trim() {
        "" => Limit::for_list(limit),
        _ => Limit::for_search(limit),
    };
    let servers = api
        .options
        .catalog
        .search(api.manager(), &query, limit)
        .await?;
    Ok(Json(CatalogMatches { servers }))
}
