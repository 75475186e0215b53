//! The mcpkeep command: keeps an AI agent's MCP servers connected.
