//! The storage of mcpkeep: the Store trait, SQLite and encryption.
