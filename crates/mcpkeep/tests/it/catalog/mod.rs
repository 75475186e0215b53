//! The catalog, its sync, and tool search.
