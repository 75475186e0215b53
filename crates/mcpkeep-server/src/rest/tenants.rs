//! Administration of tenants, for admin keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use mcpkeep::{Code, Error, Limits, Manager, RemovedTenant, TenantInfo, TenantSettings, Writes};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::caller::Admin;
use super::input::{InBody, InPath, InQuery, decode};
use super::paging::{ByName, Limit};
use super::{Api, Reply};
use crate::access::keys::ApiKeys;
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
    find(api.manager(), &tenant).await
}

async fn find(manager: &Manager, name: &str) -> Reply<TenantInfo> {
    let found = manager.find_tenant(name).await?.ok_or_else(|| {
        Error::new(Code::UnknownTenant, "there is no such tenant")
            .with_hint("/v1/tenants lists them")
    })?;
    Ok(Json(found))
}

/// A change to a tenant's settings.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "it only checks a patch, since `Option` cannot tell null from absent"
)]
struct TenantPatch {
    policy: Option<PolicyPatch>,
    limits: Option<Limits>,
    suspended: Option<bool>,
}

/// A change to a tenant's policy. `TenantPolicy` describes each member.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "as for `TenantPatch`")]
struct PolicyPatch {
    allow_urls: Option<Vec<String>>,
    writes: Option<Writes>,
    deny_tools: Option<Vec<String>>,
}

/// Set a tenant's policy, limits or suspension
///
/// The body is a JSON merge patch: what it leaves out stays as it is, and null restores a default.
/// It holds on every replica within two seconds.
#[utoipa::path(patch, path = "/v1/tenants/{tenant}", tag = "tenants", params(TenantPath),
    request_body = Option<TenantPatch>,
    responses((status = 200, description = "The tenant", body = TenantInfo)))]
pub(super) async fn configure_tenant(
    Admin(manager): Admin,
    InPath(TenantPath { tenant }): InPath<TenantPath>,
    InBody(patch): InBody<Value>,
) -> Reply<TenantInfo> {
    // serde would read an array as a struct's members in order, so `[]` would clear them all.
    if let Some(member) = ["policy", "limits"].iter().find(|it| patch[it].is_array()) {
        let hint = "give only the members that change";
        return Err(
            Problem::invalid(format!("`{member}` should be an object"), hint).about(*member),
        );
    }
    // Checked by itself first, so that the error can name the member at fault.
    decode::<TenantPatch>(&patch.clone().into())?;
    let apply = |settings: &mut TenantSettings| {
        let patched = serde_json::from_value(merged(json!(settings), &patch));
        *settings = patched.map_err(|why| Error::new(Code::InvalidInput, why.to_string()))?;
        Ok(())
    };
    manager.tenant(&tenant)?.configure(apply).await?;
    find(&manager, &tenant).await
}

/// RFC 7396.
fn merged(target: Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else {
        return patch.clone();
    };
    let mut members = target.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        let before = members.remove(name).unwrap_or_default();
        members.extend((!change.is_null()).then(|| (name.clone(), merged(before, change))));
    }
    members.into()
}

/// End a tenant's page logins
///
/// Its unused page links end too, and so do the tokens of hosts that signed in. Its API keys stay.
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/logins", tag = "tenants", params(TenantPath),
    responses((status = 204, description = "They no longer work")))]
pub(super) async fn end_logins(
    Admin(manager): Admin,
    InPath(TenantPath { tenant }): InPath<TenantPath>,
) -> Result<StatusCode, Problem> {
    let Json(tenant) = find(&manager, &tenant).await?;
    ApiKeys::new(&manager).end_logins(&tenant.name).await?;
    Ok(StatusCode::NO_CONTENT)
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
