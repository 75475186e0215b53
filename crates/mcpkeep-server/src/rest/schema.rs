//! Descriptions for the OpenAPI document, where the type that is sent cannot derive its own: its
//! JSON has another shape than its fields, or it holds a type of which that is true.
//!
//! The tests hold every reply against these descriptions.
#![expect(dead_code, reason = "these types only describe")]

use mcpkeep::{CatalogRef, Error, ServerSpec, Source, Transport, Withheld};
use utoipa::ToSchema;

/// The body of every unsuccessful reply.
#[derive(ToSchema)]
pub(super) struct Failure {
    error: Error,
}

#[derive(serde::Deserialize, ToSchema)]
#[serde(untagged)]
pub(super) enum NewServer {
    Spec(Box<ServerSpec>),
    FromCatalog(CatalogRef),
}

/// One server at one moment. It holds no secret.
#[derive(ToSchema)]
pub(super) struct Status {
    name: String,
    /// A remote server's URL, with query values hidden.
    #[schema(required)]
    url: Option<String>,
    /// A local server's program, without its arguments.
    #[schema(required)]
    command: Option<String>,
    transport: Transport,
    source: Source,
    /// Whether only an admin may change it.
    managed: bool,
    state: State,
    /// When it entered that state.
    #[schema(format = DateTime)]
    since: String,
    /// When this process last finished an attempt or a check.
    #[schema(required, format = DateTime)]
    checked_at: Option<String>,
    /// Whether it has a grant or a pasted token that the server has not rejected.
    signed_in: bool,
    /// A link for the person to open, while one can be redeemed.
    #[schema(required)]
    auth_url: Option<String>,
    #[schema(required, format = DateTime)]
    auth_url_expires_at: Option<String>,
    /// What is in the way. An idle server has one if it failed when it was last tried.
    #[schema(required)]
    error: Option<Error>,
    /// When the next attempt is due.
    #[schema(required, format = DateTime)]
    retry_at: Option<String>,
    /// Remembered tools count too.
    tool_count: u32,
    #[schema(required)]
    protocol_version: Option<String>,
    withheld: Vec<Withheld>,
    /// What looks wrong with its spec, such as a pattern that matches no tool.
    warnings: Vec<String>,
    /// What a local server last printed while starting.
    #[schema(required)]
    progress: Option<String>,
}

/// A server's status, and whose it is.
#[derive(ToSchema)]
pub(super) struct TenantServer {
    tenant: String,
    agent: String,
}

#[derive(serde::Serialize, serde::Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Idle,
    Connecting,
    Ready,
    NeedsAuth,
    Retrying,
    Failed,
    Disabled,
}

#[derive(ToSchema)]
pub(super) struct Reconciled {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
    /// All of the agent's servers.
    servers: Vec<Status>,
}

#[derive(ToSchema)]
pub(super) struct SignedIn {
    tenant: String,
    /// The agent that began the sign-in.
    agent: String,
    /// Null if the server that began it is gone.
    #[schema(required)]
    status: Option<Status>,
}

/// An API key, without its secret.
#[derive(ToSchema)]
pub(super) struct Key {
    id: String,
    #[schema(inline)]
    scope: Scope,
    #[schema(nullable = false)]
    tenant: Option<String>,
    #[schema(nullable = false)]
    agent: Option<String>,
    #[schema(format = DateTime)]
    created_at: String,
    /// What its maker called it, or the name of the host that signed in.
    #[schema(required)]
    name: Option<String>,
    #[schema(required, format = DateTime)]
    expires_at: Option<String>,
    /// To within five minutes.
    #[schema(required, format = DateTime)]
    last_used_at: Option<String>,
    /// The OAuth client's id, if it stands for a host that signed in.
    #[schema(required)]
    client: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
enum Scope {
    Admin,
    Tenant,
    Agent,
}
