//! The upstream as a local server: this program, run with [`ARGUMENT`] and a file's path.

use std::io::{BufRead, Write};

use anyhow::Result;

use crate::payload::Era;
use crate::upstream::{self, Kind};

pub const ARGUMENT: &str = "--local-server";

/// Adds a byte to the file `starts`, and answers until its input ends.
pub fn serve(starts: &str) -> Result<()> {
    std::fs::File::options()
        .append(true)
        .create(true)
        .open(starts)?
        .write_all(b".")?;
    for line in std::io::stdin().lock().lines() {
        let reply = upstream::reply_body(Kind::of(Era::Handshake), "s0", &line?)?;
        if !reply.is_empty() {
            writeln!(std::io::stdout(), "{reply}")?;
        }
    }
    Ok(())
}
