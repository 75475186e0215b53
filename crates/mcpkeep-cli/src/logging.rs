//! Logs, which go to stderr at the level that `MCPKEEP_LOG` names.

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::output::Output;

pub fn start(output: &Output) {
    let warnings = || Targets::new().with_default(Level::WARN);
    let wanted = match std::env::var("MCPKEEP_LOG") {
        Ok(wanted) if !wanted.is_empty() => wanted.parse().unwrap_or_else(|_| {
            output.warn("MCPKEEP_LOG is not a level, such as `debug`, or a list of `target=level`");
            warnings()
        }),
        _ => warnings(),
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry()
        .with(wanted)
        .with(filter_fn(is_safe))
        .with(lines);
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// In detail, other crates log headers, bodies and queries, which hold secrets.
fn is_safe(metadata: &Metadata<'_>) -> bool {
    *metadata.level() <= Level::INFO || metadata.target().starts_with("mcpkeep")
}
