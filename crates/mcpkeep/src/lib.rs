//! Keeps an AI agent's MCP servers connected: sign-in, refresh, reconnect and restore.
