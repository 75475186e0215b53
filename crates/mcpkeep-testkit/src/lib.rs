//! Scriptable MCP servers and an OAuth issuer, for tests and the demo.
