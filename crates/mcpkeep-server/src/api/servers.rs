//! Reading, storing and removing one server.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::IF_NONE_MATCH;
use mcpkeep::{Agent, Code, Error, Removed, ServerSpec, Status};
use utoipa_axum::routes;

use super::caller::{AgentPath, Server, ServerPath};
use super::input::InBody;
use super::spec::{self, Wanted};
use super::{Api, Reply, Routes, schema};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_server, put_server, remove_server))
}

/// Get a server's status
///
/// It connects nothing. A spec is never returned, since it may hold secrets.
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Where it stands", body = schema::Status)))]
async fn get_server(server: Server) -> Reply<Status> {
    Ok(Json(server.agent.status(server.name()).await?))
}

/// Add or replace a server, and connect
///
/// The spec is whole: no old header or secret is kept. Spaces round the URL are dropped, and a
/// missing scheme is `https`, or `http` for loopback.
#[utoipa::path(put, path = "/v1/agents/{agent}/servers/{name}", tag = "servers",
    params(AgentPath, ServerPath, ("If-None-Match" = Option<String>, Header, nullable = false, pattern = r"^\*$",
        description = "With `*`, an existing server is never replaced. If the body is only its \
                       URL it is asked again, and anything else is a 409.")),
    request_body = schema::NewServer,
    responses((status = 200, description = "It is stored, whatever its state", body = schema::Status)))]
async fn put_server(
    State(api): State<Arc<Api>>,
    server: Server,
    headers: HeaderMap,
    InBody(body): InBody<mcpkeep::Json>,
) -> Reply<Status> {
    let (agent, spec) = match spec::read_one(&api, &body).await? {
        Wanted::Written(spec) => (server.agent.clone(), spec),
        Wanted::Listed(spec) => (server.passing_on(), spec),
    };
    let name = server.name();
    let status = match headers.get(IF_NONE_MATCH).is_some_and(|tag| tag == "*") {
        true => server.after(add_unless_taken(&agent, name, spec)).await,
        false => server.after(agent.replace(name, spec)).await,
    };
    Ok(Json(status?))
}

/// Options are never compared with stored ones, since the answer would tell of their secrets.
fn is_only_url_of(stored: &ServerSpec, spec: &ServerSpec) -> bool {
    let mut bare = ServerSpec::default();
    (bare.url, bare.trusted) = (stored.url.clone(), spec.trusted);
    *spec == bare
}

async fn add_unless_taken(agent: &Agent, name: &str, spec: ServerSpec) -> mcpkeep::Result<Status> {
    let taken = || {
        Error::new(
            Code::ServerExists,
            format!("there is already a server named {name}"),
        )
        .with_hint("choose another name, or remove that one first")
    };
    match agent.spec(name).await {
        Ok(stored) if is_only_url_of(&stored, &spec) => agent.enable(name).await,
        Ok(_) => Err(taken()),
        Err(error) if error.code() == Code::UnknownServer => match agent.add(name, spec).await {
            Err(error) if error.code() == Code::ServerExists => Err(taken()),
            added => added,
        },
        Err(error) => Err(error),
    }
}

/// Remove a server
///
/// Its sign-in is revoked and deleted, unless another server uses it.
#[utoipa::path(delete, path = "/v1/agents/{agent}/servers/{name}", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "It is gone", body = schema::Removed)))]
async fn remove_server(server: Server) -> Reply<Removed> {
    Ok(Json(server.agent.remove(server.name()).await?))
}
