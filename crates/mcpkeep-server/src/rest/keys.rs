//! API keys. A caller can create, list and revoke only keys within its own scope.
//!
//! A key outlives the page login that made it, so a page login may manage only agent keys.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use mcpkeep_core::until;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::caller::Caller;
use super::input::{InBody, InPath, InQuery};
use super::paging::ByName;
use super::{Api, Reply, schema};
use crate::access::key::{ApiKey, KeyOptions, KeyScope, NewKey};
use crate::access::keys::ApiKeys;
use crate::problem::Problem;

async fn keys_of(api: &Api, caller: &Caller) -> mcpkeep::Result<Vec<ApiKey>> {
    let tenant = caller.tenant.as_ref().map(mcpkeep::Tenant::name);
    let mut keys = api.service.keys.list(tenant).await?;
    keys.retain(|key| !caller.is_page || matches!(key.scope, KeyScope::Agent { .. }));
    Ok(keys)
}

#[derive(Serialize, ToSchema)]
pub(super) struct KeyList {
    #[schema(value_type = Vec<schema::Key>)]
    keys: Vec<ApiKey>,
    /// The `after` for the next page, if there is one.
    #[schema(required)]
    next: Option<String>,
}

/// List the tenant's keys
///
/// A host that signed in counts as a key. An admin key that names no tenant lists every key.
#[utoipa::path(get, path = "/v1/keys", tag = "access", params(ByName),
    responses((status = 200, description = "In the order of their ids", body = KeyList)))]
pub(super) async fn list_keys(
    State(api): State<Arc<Api>>,
    caller: Caller,
    InQuery(page): InQuery<ByName>,
) -> Reply<KeyList> {
    let (keys, next) = page.cut(keys_of(&api, &caller).await?, |key| &key.id);
    Ok(Json(KeyList { keys, next }))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct KeyRequest {
    /// Limit the key to this agent's MCP endpoint, tools and notices.
    agent: Option<String>,
    /// Make a key for every tenant. Only an admin key can ask for this.
    admin: bool,
    /// What a person knows it by.
    #[schema(min_length = 1, max_length = 200)]
    name: Option<String>,
    /// Seconds until it stops working. It never outlives an expiring key that makes it.
    #[schema(format = Int64, minimum = 1, maximum = 4_294_967_295_u32)]
    expires_in: Option<u32>,
}

/// Make a key
///
/// It covers the tenant, unless the request says otherwise. A page login must name an agent.
#[utoipa::path(post, path = "/v1/keys", tag = "access", request_body = Option<KeyRequest>,
    responses((status = 201, description = "The key, shown only now", body = NewKey)))]
pub(super) async fn create_key(
    caller: Caller,
    InBody(request): InBody<KeyRequest>,
) -> Result<(StatusCode, Json<NewKey>), Problem> {
    let tenant = || caller.tenant().map(|tenant| tenant.name().to_owned());
    let scope = match (request.admin, request.agent) {
        (true, _) | (_, None) if caller.is_page => {
            let message = "a page login can make a key only for one agent";
            return Err(Problem::forbidden(message, "name one in `agent`"));
        }
        (true, _) if !caller.author.is_admin => {
            let hint = "ask whoever runs mcpkeep for one";
            return Err(Problem::forbidden("only an admin key can make one", hint));
        }
        (true, Some(_)) => {
            return Err(Problem::invalid(
                "an admin key has no agent",
                "keep one of the two",
            ));
        }
        (true, None) => KeyScope::Admin,
        (false, None) => KeyScope::Tenant { tenant: tenant()? },
        (false, Some(agent)) => KeyScope::Agent {
            tenant: tenant()?,
            agent,
        },
    };
    let asked = (request.expires_in).map(|seconds| Duration::from_secs(seconds.into()));
    let own_end = caller.key.expires_at.filter(|_| !caller.is_page);
    let own_life = own_end.map(|end| until(caller.manager.now(), end));
    let options = KeyOptions {
        name: request.name,
        expires_in: asked.into_iter().chain(own_life).min(),
    };
    let key = ApiKeys::new(&caller.manager)
        .create_with(scope, options)
        .await?;
    Ok((StatusCode::CREATED, Json(key)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct KeyPath {
    /// The key's id, not the key itself.
    #[param(min_length = 1)]
    id: String,
}

/// Revoke a key
///
/// The streams that were opened with it end.
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "access", params(KeyPath),
    responses((status = 204, description = "It no longer works")))]
pub(super) async fn revoke_key(
    State(api): State<Arc<Api>>,
    caller: Caller,
    InPath(KeyPath { id }): InPath<KeyPath>,
) -> Result<StatusCode, Problem> {
    if !keys_of(&api, &caller).await?.iter().any(|key| key.id == id) {
        let problem = Problem::invalid("there is no key with that id", "/v1/keys lists their ids");
        return Err(problem.with_status(StatusCode::NOT_FOUND));
    }
    ApiKeys::new(&caller.manager).revoke(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
