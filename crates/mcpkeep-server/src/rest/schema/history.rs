//! Events and notices.

use utoipa::ToSchema;

use super::Error;

/// One thing that happened. It is kept for seven days.
#[derive(ToSchema)]
pub struct Event {
    /// Rises with each event.
    id: u64,
    #[schema(format = DateTime)]
    at: String,
    /// Later versions may add kinds.
    #[schema(examples(
        "added",
        "changed",
        "removed",
        "state",
        "sign_in_finished",
        "tools_changed"
    ))]
    kind: String,
    tenant: String,
    /// Null for a sign-in, which the tenant's agents share.
    #[schema(required)]
    agent: Option<String>,
    server: String,
    /// One line for a person.
    message: String,
    /// The state that was entered.
    #[schema(required)]
    state: Option<String>,
    #[schema(required)]
    error: Option<Error>,
    /// The process that saw it.
    process: String,
}

/// A message for the model. It is kept for thirty days.
#[derive(ToSchema)]
pub struct Notice {
    /// Rises with each notice.
    id: u64,
    #[schema(format = DateTime)]
    at: String,
    /// Later versions may add kinds.
    #[schema(examples(
        "attached",
        "replaced",
        "detached",
        "sign_in_needed",
        "sign_in_finished"
    ))]
    kind: String,
    server: String,
    /// Why a sign-in is needed or failed.
    #[schema(required)]
    code: Option<String>,
    /// A link that can be redeemed now.
    #[schema(required)]
    auth_url: Option<String>,
    /// What to put before the model.
    text: String,
}
