//! The OAuth requests of mcpkeep, one stateless function each.
