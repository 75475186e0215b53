//! A server's status, and the results of changes.

use utoipa::ToSchema;

use super::Error;
use super::spec::Transport;

/// One server at one moment. It holds no secret.
#[derive(ToSchema)]
pub struct Status {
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

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
enum State {
    Idle,
    Connecting,
    Ready,
    NeedsAuth,
    Retrying,
    Failed,
    Disabled,
}

/// Who put a server there: a person or program, a reconcile, or the model.
#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
enum Source {
    Manual,
    Applied,
    Catalog,
}

/// Something that a server listed and that is not offered.
#[derive(ToSchema)]
struct Withheld {
    name: String,
    reason: String,
}

#[derive(ToSchema)]
pub struct Reconciled {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
    /// All of the agent's servers.
    servers: Vec<Status>,
}

#[derive(ToSchema)]
pub struct Removed {
    name: String,
    /// Set if the next reconcile may add it again.
    #[schema(required)]
    warning: Option<String>,
    /// Why its grant is not revoked yet. That is tried again until it is.
    #[schema(required)]
    cleanup_pending: Option<Error>,
}

#[derive(ToSchema)]
pub struct SignedIn {
    tenant: String,
    /// The agent that began the sign-in.
    agent: String,
    /// Null if the server that began it is gone.
    #[schema(required)]
    status: Option<Status>,
}
