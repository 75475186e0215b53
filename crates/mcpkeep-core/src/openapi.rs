//! What an OpenAPI document says of JSON that mcpkeep passes on as it came.

/// An MCP tool definition, with every member that its server gave it.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct Tool(());

/// An MCP `CallToolResult`, exactly as the server sent it. `isError` says whether the tool failed.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct ToolResult(());

/// An MCP prompt definition, with every member that its server gave it.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct Prompt(());

/// An MCP `GetPromptResult`, exactly as the server sent it.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct PromptResult(());

/// An MCP resource or resource template, with its server's name added as `server`.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct Resource(());

/// An MCP `ReadResourceResult`, exactly as the server sent it.
#[derive(utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct ResourceResult(());
