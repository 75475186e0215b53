//! Administration of tenants, for admin keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use mcpkeep::{Code, Error, RemovedTenant, TenantInfo};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::caller::Admin;
use super::input::{InBody, InPath, InQuery};
use super::paging::{ByName, Limit};
use super::{Api, Reply};
use crate::problem::Problem;

#[derive(Serialize, ToSchema)]
pub(super) struct TenantList {
    tenants: Vec<TenantInfo>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List the tenants
#[utoipa::path(get, path = "/v1/tenants", tag = "tenants", params(ByName),
    responses((status = 200, description = "In the order of their names", body = TenantList)))]
pub(super) async fn list_tenants(
    State(api): State<Arc<Api>>,
    _: Admin,
    InQuery(page): InQuery<ByName>,
) -> Reply<TenantList> {
    let one_more = Limit::for_list(page.limit) + 1;
    let tenants = api.manager().tenants(page.after.as_deref(), one_more);
    let (tenants, next) = page.cut(tenants.await?, |tenant| &tenant.name);
    Ok(Json(TenantList { tenants, next }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewTenant {
    /// Up to 200 bytes of printable text.
    #[schema(min_length = 1, max_length = 200)]
    name: String,
}

/// Add a tenant
///
/// Repeating it is safe. A tenant's first server, key or page link adds it too.
#[utoipa::path(post, path = "/v1/tenants", tag = "tenants", request_body = NewTenant,
    responses((status = 201, description = "The tenant", body = TenantInfo)))]
pub(super) async fn add_tenant(
    State(api): State<Arc<Api>>,
    _: Admin,
    InBody(NewTenant { name }): InBody<NewTenant>,
) -> Result<(StatusCode, Json<TenantInfo>), Problem> {
    let tenant = api.manager().add_tenant(&name).await?;
    Ok((StatusCode::CREATED, Json(tenant)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct TenantPath {
    /// The tenant's name.
    #[param(min_length = 1, max_length = 200)]
    tenant: String,
}

/// Get a tenant
#[utoipa::path(get, path = "/v1/tenants/{tenant}", tag = "tenants", params(TenantPath),
    responses((status = 200, description = "The tenant", body = TenantInfo)))]
pub(super) async fn get_tenant(
    State(api): State<Arc<Api>>,
    _: Admin,
    InPath(TenantPath { tenant }): InPath<TenantPath>,
) -> Reply<TenantInfo> {
    let found = api.manager().find_tenant(&tenant).await?.ok_or_else(|| {
        Error::new(Code::UnknownTenant, "there is no such tenant")
            .with_hint("/v1/tenants lists them")
    })?;
    Ok(Json(found))
}

/// Remove a tenant
///
/// Its keys and page logins end, its grants are revoked, and its servers and logs are erased.
#[utoipa::path(delete, path = "/v1/tenants/{tenant}", tag = "tenants", params(TenantPath),
    responses((status = 200, description = "It is gone", body = RemovedTenant)))]
pub(super) async fn remove_tenant(
    Admin(manager): Admin,
    InPath(TenantPath { tenant }): InPath<TenantPath>,
) -> Reply<RemovedTenant> {
    Ok(Json(manager.remove_tenant(&tenant).await?))
}
