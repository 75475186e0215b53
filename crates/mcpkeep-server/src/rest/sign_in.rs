//! Signing in to a server: by OAuth, with a token, or with a client of the caller's own.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use mcpkeep::{Code, Login, LoginOptions, Secret, SignedIn, Status};
use serde::Deserialize;
use utoipa::ToSchema;

use super::caller::{AgentPath, Caller, Server, ServerPath};
use super::input::{InBody, Nothing};
use super::spec::check_redirect_uri;
use super::{Api, Reply, reply, schema};
use crate::problem::Problem;

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LoginRequest {
    /// Make a new link even if there is a live one, or a sign-in that works.
    force: bool,
    /// Where the provider is to send the browser. The operator must have allowed it. Pass the URL
    /// that arrives there to `/v1/oauth/complete`.
    redirect_uri: Option<String>,
}

/// Start a sign-in
///
/// The status has an `auth_url` for the person to open, unless no sign-in is needed.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/login", tag = "sign-in",
    params(AgentPath, ServerPath), request_body = Option<LoginRequest>,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn login(
    State(api): State<Arc<Api>>,
    server: Server,
    InBody(request): InBody<LoginRequest>,
) -> Reply<Login> {
    let mut options = LoginOptions::default();
    options.force = request.force;
    options.redirect_uri = request.redirect_uri.filter(|uri| *uri != api.redirect_uri);
    check_redirect_uri(&api, options.redirect_uri.as_deref())
        .map_err(|error| Problem::from(error).about("redirect_uri"))?;
    let changing = server.after(server.agent.login_with(server.name(), options));
    reply(changing.await?)
}

/// Cancel a sign-in
///
/// The newest link stops working, also if the sign-in is optional. If there is none, nothing changes.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/cancel", tag = "sign-in",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn cancel(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    let (agent, name) = (&server.agent, server.name());
    reply(match agent.pending_link(name).await? {
        Some(link) => agent.cancel_sign_in(name, &link).await?,
        None => agent.status(name).await?,
    })
}

/// Sign out
///
/// The grant is revoked and forgotten, for all of the tenant's servers that share it.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/logout", tag = "sign-in",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn logout(server: Server, _: InBody<Nothing>) -> Reply<Status> {
    reply(server.agent.logout(server.name()).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TokenRequest {
    /// `Bearer ` before it, and quotes or line breaks round it, are dropped.
    #[schema(value_type = String, format = Password)]
    token: Secret,
}

/// Give a bearer token in place of a sign-in
///
/// A sign-in that works is kept unless the token is shown to work.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/token", tag = "sign-in",
    params(AgentPath, ServerPath), request_body = TokenRequest,
    responses((status = 200, description = "The server's status", body = schema::Status),
        (status = 422, description = "The server rejected the token", body = schema::Failure)))]
pub(super) async fn set_token(
    server: Server,
    InBody(request): InBody<TokenRequest>,
) -> Reply<Status> {
    let setting = server.agent.set_token(server.name(), request.token);
    let error = match server.after(setting).await {
        Ok(status) => match status.state.error() {
            Some(error) if error.code() == Code::TokenRejected => error.clone(),
            _ => return reply(status),
        },
        Err(error) => error,
    };
    Err(match error.code() {
        Code::InvalidInput => Problem::from(error).about("token"),
        Code::TokenRejected => {
            let error = error.with_hint("check that it is whole, current and for this server");
            let problem = Problem::from(error).about("token");
            problem.with_status(StatusCode::UNPROCESSABLE_ENTITY)
        }
        _ => error.into(),
    })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ClientRequest {
    /// A client that is registered with the provider, for the redirect URI in `/v1/info`.
    client_id: String,
    #[schema(value_type = Option<String>, format = Password)]
    client_secret: Option<Secret>,
}

/// Give an OAuth client, where the provider will not register one
///
/// It takes the place of any client in the spec, and survives a reconcile.
#[utoipa::path(post, path = "/v1/agents/{agent}/servers/{name}/client", tag = "sign-in",
    params(AgentPath, ServerPath), request_body = ClientRequest,
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn set_client(
    server: Server,
    InBody(request): InBody<ClientRequest>,
) -> Reply<Status> {
    let name = server.name();
    let id = credential("client_id", &request.client_id)?;
    let id = id.ok_or_else(|| {
        Problem::invalid(
            "the client id is empty",
            "copy it from the provider's settings",
        )
        .about("client_id")
    })?;
    let secret = request.client_secret.unwrap_or_default();
    let secret = credential("client_secret", secret.expose())?;
    let setting = server.agent.set_client(name, id, secret.map(Secret::from));
    reply(server.after(setting).await?)
}

/// Clear the OAuth client
///
/// It drops the client that was given, or else the one in the spec. Its grant is revoked.
#[utoipa::path(delete, path = "/v1/agents/{agent}/servers/{name}/client", tag = "sign-in",
    params(AgentPath, ServerPath),
    responses((status = 200, description = "The server's status", body = schema::Status)))]
pub(super) async fn clear_client(server: Server) -> Reply<Status> {
    reply(
        server
            .after(server.agent.clear_client(server.name()))
            .await?,
    )
}

/// The pasted text, unless it is blank. It may go into a trusted spec, where `${…}` would be
/// expanded, so that is refused.
fn credential<'a>(field: &str, pasted: &'a str) -> Result<Option<&'a str>, Problem> {
    let text = pasted.trim();
    if text.len() > 4096 || text.contains("${") || text.contains(char::is_control) {
        let message = format!("`{field}` is too long, or holds a control character or `${{`");
        return Err(Problem::invalid(message, "give the value alone, on one line").about(field));
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Callback {
    /// The whole URL that the provider sent the browser to.
    #[schema(value_type = String)]
    callback_url: Secret,
}

/// Finish a sign-in whose redirect you received yourself
///
/// Only the tenant that began it can. A forged, replayed or late URL changes nothing.
#[utoipa::path(post, path = "/v1/oauth/complete", tag = "sign-in", request_body = Callback,
    responses((status = 200, description = "The grant is stored", body = schema::SignedIn)))]
pub(super) async fn complete_sign_in(
    caller: Caller,
    InBody(callback): InBody<Callback>,
) -> Reply<SignedIn> {
    let completing = caller
        .tenant()?
        .complete_sign_in(callback.callback_url.expose());
    reply(completing.await?)
}
