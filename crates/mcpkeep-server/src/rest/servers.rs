//! Reading, storing, changing, removing, enabling and checking one server.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::IF_NONE_MATCH;
use mcpkeep::{Agent, Code, Error, Removed, ServerPatch, ServerSettings, ServerSpec, Status};

use super::caller::{AgentPath, Server, ServerPath};
use super::input::{InBody, Nothing};
use super::{Api, Reply, reply, schema, spec};
use crate::problem::Problem;

/// Get a server's status
///
/// It connects nothing. A spec is never returned, since it may hold secrets.
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn get_server(server: Server) -> Reply<Status> {
    reply(server.agent.status(server.name()).await?)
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
pub(super) async fn put_server(
    State(api): State<Arc<Api>>,
    server: Server,
    headers: HeaderMap,
    InBody(body): InBody<mcpkeep::Json>,
) -> Reply<Status> {
    let (agent, spec) = (server.agent.clone(), spec::read_one(&api, &body).await?);
    let name = server.name();
    let status = match headers.get(IF_NONE_MATCH).is_some_and(|tag| tag == "*") {
        true => server.after(add_unless_taken(&agent, name, spec)).await,
        false => server.after(agent.replace(name, spec)).await,
    };
    reply(status?)
}

/// Whether `spec` is just the stored URL. Comparing options too would let a caller guess secrets.
fn is_only_url_of(stored: &ServerSpec, spec: &ServerSpec) -> bool {
    let mut bare = ServerSpec::default();
    (bare.url, bare.trusted) = (stored.url.clone(), spec.trusted);
    bare.follows.clone_from(&spec.follows);
    *spec == bare
}

async fn add_unless_taken(agent: &Agent, name: &str, spec: ServerSpec) -> mcpkeep::Result<Status> {
    match agent.spec(name).await {
        Ok(stored) if is_only_url_of(&stored, &spec) => agent.enable(name).await,
        Ok(_) => {
            let message = format!("there is already a server named {name}");
            Err(Error::new(Code::ServerExists, message)
                .with_hint("choose another name, or remove that one first"))
        }
        Err(error) if error.code() == Code::UnknownServer => agent.add(name, spec).await,
        Err(error) => Err(error),
    }
}

/// Get the settings of a server that hold no secret
#[utoipa::path(get, path = "/v1/agents/{agent}/servers/{name}/settings", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "Its settings", body = ServerSettings)))]
pub(super) async fn get_settings(server: Server) -> Reply<ServerSettings> {
    Ok(Json(server.agent.settings(server.name()).await?))
}

/// Change a server's name, URL, headers or rule for writes
///
/// The rest of its spec stays, and no stored secret is sent to another origin. Of a server that
/// a reconcile added, only `writes` can be changed. It does not wait for a connection.
#[utoipa::path(patch, path = "/v1/agents/{agent}/servers/{name}", tag = "servers",
    params(AgentPath, ServerPath), request_body = Option<ServerPatch>,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn patch_server(
    server: Server,
    InBody(mut patch): InBody<ServerPatch>,
) -> Reply<Status> {
    if let Some(url) = &mut patch.url {
        *url = spec::normalize_url(url);
        spec::check_url(Some(url)).map_err(|error| Problem::from(error).about("url"))?;
    }
    let patching = server.agent.patch(server.name(), &patch).await;
    let status = patching.map_err(|error| match error.code() {
        Code::InvalidName => Problem::from(error).about("name"),
        _ => error.into(),
    })?;
    reply(
        server
            .agent
            .check(status.name.as_str(), Duration::ZERO)
            .await?,
    )
}

/// Remove a server
///
/// Its sign-in is revoked and deleted, unless another server uses it.
#[utoipa::path(delete, path = "/v1/agents/{agent}/servers/{name}", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "It is gone", body = Removed)))]
pub(super) async fn remove_server(server: Server) -> Reply<Removed> {
    reply(server.agent.remove(server.name()).await?)
}

/// Enable a server
///
/// Unless the server is ready, this starts a new attempt to connect.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/enable", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn enable(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    reply(server.after(server.agent.enable(server.name())).await?)
}

/// Disable a server
///
/// It keeps its sign-in, and a reconcile leaves it off.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/disable", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn disable(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    reply(server.agent.disable(server.name()).await?)
}

/// Make a new connection
///
/// Every process that uses the server reconnects, even if the server is ready.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/reconnect", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn reconnect(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    reply(server.after(server.agent.reconnect(server.name())).await?)
}

/// Check a server
///
/// This connects if need be. A server that is ready is asked whether it still answers.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/check", tag = "servers",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn check(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    let checking = server.agent.recheck(server.name(), server.attempt_wait);
    reply(checking.await?)
}
