//! The limits of docs/limits.md, passed on purpose. Every process runs under a cap on its memory
//! and its CPU time, so one that read on, or built a tree of its input, would be killed.

mod budget;
mod callers;
mod servers;
mod stored;
mod streams;

use crate::home::Home;

/// 256 MiB of data, 60 seconds, and as few open files as macOS gives, which `serve` has to raise.
const CAPS: &str = "ulimit -d 262144 && ulimit -t 60 && ulimit -c 0 && ulimit -Sn 256";

fn capped(mut home: Home) -> Home {
    home.ulimits = Some(CAPS);
    // Each thread's stack counts as data.
    home.env.insert("TOKIO_WORKER_THREADS", "2".to_owned());
    home.env.insert("MCPKEEP_THREADS", "2".to_owned());
    home
}

/// An object of tiny members.
fn wide(members: usize) -> String {
    let members = Vec::from_iter((0..members).map(|name| format!(r#""{name:x}":0"#)));
    format!("{{{}}}", members.join(","))
}

/// `levels` arrays, one inside the other.
fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}
