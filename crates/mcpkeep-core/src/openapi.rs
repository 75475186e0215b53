//! What an OpenAPI document says of JSON that mcpkeep passes on as it came.

/// An MCP tool definition, with every member that its server gave it.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct Tool(());

/// An MCP `CallToolResult`, exactly as the server sent it. `isError` says whether the tool failed.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct ToolResult(());
