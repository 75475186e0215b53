//! Configuration files as people and their editors save them.
//!
//! [`TextFile`] decodes one, and [`plain_json`] or [`LooseJson`] parses it. Errors give the line and column, and never a value.

mod json;
mod text;

use crate::{Code, Error};

pub use self::json::{LooseJson, Repeat, plain_json, read_json_file};
pub use self::text::TextFile;

/// The error for a mistake at byte `at` of `source`.
pub fn error_at(source: &str, at: usize, why: &str) -> Error {
    let (before, after) = source.split_at(source.floor_char_boundary(at));
    // These come with text that was copied from a web page, and look like the right ones.
    let why = match after.chars().next() {
        Some('“' | '”' | '‘' | '’') => "a curly quote stands in place of a straight one",
        Some('\u{a0}' | '\u{202f}') => "a no-break space stands in place of a plain one",
        Some('\u{200b}') => "there is an invisible zero-width space",
        _ => why,
    };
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
