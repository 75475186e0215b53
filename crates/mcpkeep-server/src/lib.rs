//! The MCP endpoint of mcpkeep, over stdio and HTTP.
