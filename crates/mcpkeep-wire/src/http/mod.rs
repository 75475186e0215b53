//! The guarded HTTP client, shared by MCP and OAuth.
