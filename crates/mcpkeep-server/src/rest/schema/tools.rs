//! Tools, and their results.

use utoipa::ToSchema;

/// An MCP tool definition, with every member that its server gave it.
#[derive(ToSchema)]
#[schema(value_type = Object)]
pub struct Tool(());

/// An MCP `CallToolResult`, exactly as the server sent it. `isError` says whether the tool failed.
#[derive(ToSchema)]
#[schema(value_type = Object)]
pub struct ToolResult(());

#[derive(ToSchema)]
pub struct ToolState {
    /// The server's own name for it.
    name: String,
    /// The name under which it is called.
    exposed_name: String,
    availability: Availability,
    definition: Tool,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
enum Availability {
    Enabled,
    SwitchedOff,
    Denied,
    AwaitingApproval,
}

/// How a server with `pin_tools` differs from what was last approved.
#[derive(ToSchema)]
pub struct PendingTools {
    server: String,
    /// Empty if nothing waits.
    changes: Vec<ToolChange>,
    /// Names the list that was compared.
    fingerprint: String,
}

#[derive(ToSchema)]
struct ToolChange {
    name: String,
    /// Null if it is new.
    #[schema(required)]
    before: Option<Tool>,
    /// Null if it is gone.
    #[schema(required)]
    after: Option<Tool>,
}
