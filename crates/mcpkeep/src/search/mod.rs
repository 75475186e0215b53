//! Ranked search over tools and catalog entries.
