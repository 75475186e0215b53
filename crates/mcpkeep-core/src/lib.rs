//! Names, specs and the connection lifecycle of mcpkeep, with no I/O.
