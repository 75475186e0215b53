//! MCP on the wire for mcpkeep: messages, eras, transports and a guarded HTTP client.
