//! Connecting, recovering and changing servers.

mod asking_again;
mod at_most_once;
mod backoff;
mod clock_jump;
mod contention;
mod cookies;
mod deadlines;
mod diagnosis;
mod dialects;
mod elicitation;
mod headers;
mod in_process;
mod keys;
mod list_changes;
mod list_expiry;
mod local_servers;
mod on_demand;
mod prompts_and_resources;
#[cfg(unix)]
mod real_children;
mod refusals;
mod relay;
mod remembered_lists;
mod removal;
mod replicas;
mod scene;
mod secrets;
mod shutdown;
mod store_faults;
mod subscriptions;
mod tenants;
mod tool_names;
mod tool_policy;
mod trust;
mod watching;

mcpkeep_testkit::stdio_entry!();
