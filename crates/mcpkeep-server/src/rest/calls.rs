//! The call log, and the calls that wait for approval. An agent's key reaches neither.

use axum::Json;
use mcpkeep::calls::{Approval, CallFilter, CallPage, CallRecord, Calls, Outcome};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Reply;
use super::caller::Caller;
use super::input::{InBody, InPath, InQuery};
use super::paging::Limit;

fn calls_of(caller: &Caller) -> Calls {
    match &caller.tenant {
        Some(tenant) => tenant.calls(),
        None => caller.manager.calls(),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CallQuery {
    /// Only this agent's.
    agent: Option<String>,
    /// Only those to this server.
    server: Option<String>,
    /// Only tools that match this pattern, which may have `*` and `?`.
    tool: Option<String>,
    /// Only those that ended so.
    #[param(inline)]
    outcome: Option<Outcome>,
    /// Only those that their caller gave this id.
    request_id: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The most calls to return. Default: 50.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Limit>,
}

/// List the tenant's tool calls
///
/// An admin key that names no tenant reads those of all. A call appears about a second after it ends.
#[utoipa::path(get, path = "/v1/calls", tag = "history", params(CallQuery),
    responses((status = 200, description = "Newest first", body = CallPage)))]
pub(super) async fn list_calls(
    caller: Caller,
    InQuery(query): InQuery<CallQuery>,
) -> Reply<CallPage> {
    let mut filter = CallFilter::default();
    (filter.agent, filter.server, filter.tool) = (query.agent, query.server, query.tool);
    (filter.outcome, filter.request_id) = (query.outcome, query.request_id);
    filter.after = query.after;
    filter.limit = query.limit.map(|limit| Limit::for_list(Some(limit)));
    Ok(Json(calls_of(&caller).list(&filter).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct IdPath {
    /// Its id.
    #[param(min_length = 1)]
    id: String,
}

/// Get one call, with its arguments and result if they were kept
#[utoipa::path(get, path = "/v1/calls/{id}", tag = "history", params(IdPath),
    responses((status = 200, description = "The call", body = CallRecord)))]
pub(super) async fn get_call(
    caller: Caller,
    InPath(IdPath { id }): InPath<IdPath>,
) -> Reply<CallRecord> {
    Ok(Json(calls_of(&caller).get(&id).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct ApprovalList {
    approvals: Vec<Approval>,
}

/// List the calls that wait for approval
///
/// An admin key that names no tenant lists those of all. A very long list is cut, and the rest appear
/// as the first are decided.
#[utoipa::path(get, path = "/v1/approvals", tag = "tools",
    responses((status = 200, description = "Oldest first", body = ApprovalList)))]
pub(super) async fn list_approvals(caller: Caller) -> Reply<ApprovalList> {
    let approvals = calls_of(&caller).approvals().await?;
    Ok(Json(ApprovalList { approvals }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decision {
    allow: bool,
}

/// Allow or deny a call that waits
///
/// Nothing runs until the agent repeats its call.
#[utoipa::path(post, path = "/v1/approvals/{id}", tag = "tools", params(IdPath), request_body = Decision,
    responses((status = 200, description = "The approval, now decided", body = Approval)))]
pub(super) async fn decide_approval(
    caller: Caller,
    InPath(IdPath { id }): InPath<IdPath>,
    InBody(Decision { allow }): InBody<Decision>,
) -> Reply<Approval> {
    Ok(Json(calls_of(&caller).decide(&id, allow).await?))
}
