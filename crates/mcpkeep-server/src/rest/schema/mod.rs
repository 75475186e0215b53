//! The JSON of the library's own types, for the OpenAPI document. Nothing here is ever built: the
//! library does the serialising, and the tests hold every reply against these descriptions.
#![expect(dead_code, reason = "these types only describe")]

mod history;
mod spec;
mod status;
mod tools;

use utoipa::ToSchema;

pub(super) use self::history::{Event, Notice};
pub(super) use self::spec::{NewServer, Spec};
pub(super) use self::status::{Reconciled, Removed, SignedIn, Status};
pub(super) use self::tools::{PendingTools, Tool, ToolResult, ToolState};

/// The body of every unsuccessful reply.
#[derive(ToSchema)]
pub(super) struct Failure {
    error: Error,
}

/// What went wrong, and the next step.
#[derive(ToSchema)]
struct Error {
    /// A stable name. Later versions may add more.
    code: String,
    message: String,
    #[schema(required)]
    hint: Option<String>,
    /// A live sign-in link, if signing in resolves this error.
    #[schema(nullable = false)]
    auth_url: Option<String>,
    /// The input at fault, when it is one, such as `name`, `url`, `token` or `client_id`.
    #[schema(nullable = false)]
    field: Option<String>,
}

/// A remote server that can be added by its id.
#[derive(ToSchema)]
pub(super) struct CatalogEntry {
    id: String,
    title: String,
    description: String,
    url: String,
    tags: Vec<String>,
    /// True if it is built in or the operator's; false if it came from a registry.
    vetted: bool,
    /// Set if it takes an API key in place of a sign-in.
    #[schema(required)]
    api_key_variable: Option<String>,
    /// Its name in the registry that it came from.
    #[schema(required)]
    registry_name: Option<String>,
}

/// One person who signs in.
#[derive(ToSchema)]
pub(super) struct Tenant {
    name: String,
    #[schema(format = DateTime)]
    created_at: String,
}

/// A tenant that is gone.
#[derive(ToSchema)]
pub(super) struct RemovedTenant {
    name: String,
    /// Grants whose provider has not answered. Nothing can use them, and revoking is tried again.
    revocations_pending: usize,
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
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
enum Scope {
    Admin,
    Tenant,
    Agent,
}

#[derive(ToSchema)]
pub(super) struct NewKey {
    id: String,
    /// Send it as `Authorization: Bearer KEY`.
    key: String,
}
