//! The servers of all tenants, for admin keys.

use axum::Json;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpkeep::{ServerName, ServerQuery, TenantServer};
use mcpkeep_core::check_label;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::caller::{Admin, Caller};
use super::input::InQuery;
use super::paging::Limit;
use super::{Reply, schema};
use crate::hints::for_caller;
use crate::problem::Problem;

/// A state is derived, not stored, so a filter on it has to look at each server.
const MAX_LOOKED_AT: usize = 2000;
const MIN_PER_READ: usize = 100;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    /// Only servers in this state.
    state: Option<schema::State>,
    /// Only servers of this name.
    name: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The most servers to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Limit>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct TenantServerList {
    #[schema(value_type = Vec<schema::TenantServer>)]
    servers: Vec<TenantServer>,
    /// The `after` for the next page, if there is one. Even an empty page may have one.
    #[schema(required)]
    next: Option<String>,
}

/// List the servers of all tenants
///
/// It connects nothing. `needs_auth` and `disabled` are the same on every replica, and a server that
/// this replica is not using is otherwise `idle`. Naming a tenant lists only its servers.
#[utoipa::path(get, path = "/v1/servers", tag = "tenants", params(Filter),
    responses((status = 200, description = "By tenant, agent and name", body = TenantServerList)))]
pub(super) async fn list_all_servers(
    Admin(manager): Admin,
    caller: Caller,
    InQuery(filter): InQuery<Filter>,
) -> Reply<TenantServerList> {
    let mut query = ServerQuery::default();
    query.tenant = caller.tenant.map(|tenant| tenant.name().to_owned());
    query.name = (filter.name.as_deref().map(ServerName::new).transpose())
        .map_err(|error| Problem::from(error).about("name"))?;
    query.after = filter.after.as_deref().map(position_in).transpose()?;
    let (limit, state) = (
        Limit::for_list(filter.limit),
        serde_json::json!(filter.state),
    );
    let per_read = limit.max(MIN_PER_READ);
    let (mut servers, mut rest, mut looked_at) = (Vec::new(), Some(query), 0);
    while let Some(query) = rest.take_if(|_| servers.len() < limit && looked_at < MAX_LOOKED_AT) {
        let page;
        (page, rest) = manager.servers(query, per_read).await?;
        let is_wanted = |it: &TenantServer| state.is_null() || state == it.status.state.as_str();
        servers.extend(page.into_iter().filter(is_wanted));
        looked_at += per_read;
    }
    let mut next = rest.and_then(|query| query.after);
    if servers.len() > limit {
        servers.truncate(limit);
        let last = servers.last();
        next = last.map(|it| {
            [
                it.tenant.clone(),
                it.agent.clone(),
                it.status.name.to_string(),
            ]
        });
    }
    let next = next.map(|names| BASE64_URL_SAFE_NO_PAD.encode(names.join("\n")));
    let servers = for_caller(servers);
    Ok(Json(TenantServerList { servers, next }))
}

/// No name has a control character, so line breaks separate them.
fn position_in(after: &str) -> Result<[String; 3], Problem> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(after).unwrap_or_default();
    let names = Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(str::to_owned));
    let names = Some(names).filter(|it| it.iter().all(|name| check_label("", name).is_ok()));
    names
        .and_then(|names| names.try_into().ok())
        .ok_or_else(|| {
            Problem::invalid(
                "`after` is no position",
                "give the `next` of the page before",
            )
            .about("after")
        })
}
