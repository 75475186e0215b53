//! Configuration files as people and their editors save them.
//!
//! Errors give the line and column, and never a value.

mod json;
mod text;

use mcpkeep_core::{Code, Error};

pub use self::json::{LooseJson, Repeat};
pub(crate) use self::json::{plain_json, read_json_file};
pub use self::text::TextFile;

/// The error for a fault at byte `at` of `source`.
pub fn fault_at(source: &str, at: usize, why: &str) -> Error {
    let before = &source[..source.floor_char_boundary(at)];
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    invalid(
        format!("line {line}, column {column}: {why}"),
        "correct the file there",
    )
}

fn invalid(message: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::InvalidInput, message).with_hint(hint)
}
