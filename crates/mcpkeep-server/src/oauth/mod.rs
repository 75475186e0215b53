//! The authorization server for our own MCP endpoint, for hosts that sign in and take no key.
//!
//! A host finds it through [`metadata`], and is a [`client::Client`]. [`authorize`] asks the person,
//! whom the page's login identifies, and [`consent`] takes the answer. [`token`] gives, rotates and
//! revokes tokens. Nothing is stored until a person has allowed a host.

mod authorize;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod client;
mod consent;
#[allow(missing_docs, reason = "public only for fuzz tests")]
mod error;
mod metadata;
mod register;
mod token;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use mcpkeep::DEFAULT_NAME;
use mcpkeep_core::check_label;

use crate::access::grants::{Audience, Grants};
use crate::access::limits::Limiter;
use crate::access::resource::{METADATA_PATH, Resources};
use crate::mcp_http::path::{self, Names};
use crate::web::connect::host_request::AUTHORIZE_PATH;
use crate::web::{HEADERS, Page};

const SERVER_METADATA_PATH: &str = "/.well-known/oauth-authorization-server";
const REGISTER_PATH: &str = "/oauth/register";
const TOKEN_PATH: &str = "/oauth/token";
const REVOKE_PATH: &str = "/oauth/revoke";
const MAX_BODY_BYTES: usize = 32 << 10;

/// What the authorization server's handlers are given.
pub(crate) struct Issuer {
    pub page: Arc<Page>,
    pub resources: Resources,
    pub limiter: Arc<Limiter>,
    pub grants: Grants,
}

impl Issuer {
    /// What a `resource` names, if it is one of our MCP endpoints or the service itself.
    fn audience_of(&self, resource: &str) -> Option<Audience> {
        audience_at(&self.resources.path_of(resource)?)
    }
}

fn audience_at(path: &str) -> Option<Audience> {
    let is_ours = matches!(path, "" | "/") || path::is_ours(path);
    let Names { agent, server } = Names::in_path(path).ok().filter(|_| is_ours)?;
    let mut names = agent.iter().chain(&server);
    names.try_for_each(|name| check_label("agent", name)).ok()?;
    Some(Audience {
        agent: agent.as_deref().unwrap_or(DEFAULT_NAME).to_owned(),
        server: server.map(String::from),
    })
}

pub(crate) fn router(issuer: Issuer) -> Router {
    Router::new()
        .route(METADATA_PATH, get(metadata::of_resource))
        .route(
            &format!("{METADATA_PATH}/{{*path}}"),
            get(metadata::of_resource),
        )
        .route(SERVER_METADATA_PATH, get(metadata::of_server))
        .route(
            &format!("{SERVER_METADATA_PATH}/{{*path}}"),
            get(metadata::of_server),
        )
        .route(REGISTER_PATH, post(register::register))
        .route(AUTHORIZE_PATH, get(authorize::ask))
        .route("/oauth/consent", post(consent::answer))
        .route(TOKEN_PATH, post(token::exchange))
        .route(REVOKE_PATH, post(token::revoke))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(async |response: Response| (HEADERS, response)))
        .with_state(Arc::new(issuer))
}
