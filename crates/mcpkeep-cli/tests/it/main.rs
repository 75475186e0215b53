//! The real binary, against scripted servers.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic fails the test"
)]

mod adding;
mod applying;
mod approving;
mod bad_input;
mod bad_store;
mod call_log;
mod calling;
mod catalog;
mod completions;
mod doctor;
#[cfg(unix)]
mod editing;
mod events;
mod hints;
mod home;
#[cfg(unix)]
mod host_streams;
// The samples are saved where Linux keeps them.
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(unix)]
mod interfaces;
// Other systems do not count mapped memory as data.
#[cfg(target_os = "linux")]
mod limits;
mod listing;
mod mutual_tls;
mod options;
mod processes;
mod prompts_and_resources;
mod rekey;
#[cfg(unix)]
mod secret_sources;
mod service_options;
mod signing_in;
#[cfg(unix)]
mod telemetry;
mod tenants;

mcpkeep_testkit::stdio_entry!();
