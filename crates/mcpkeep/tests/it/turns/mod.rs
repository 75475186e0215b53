//! An agent that changes while it runs: reconcile, notices, events, and the model's own tools.

mod catalog_grants;
mod catalog_limits;
mod cursors;
mod enable_outcomes;
mod enable_races;
mod events;
mod history;
mod hostile_text;
mod managed;
mod notices;
mod own_tools;
mod pinned_tools;
mod reconcile;
mod reconcile_refusals;
mod retries;
mod stage;
mod store_faults;
mod tool_search;
