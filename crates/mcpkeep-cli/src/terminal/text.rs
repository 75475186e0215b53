//! Styling and indenting text.

use std::fmt::Display;

use console::style;
use mcpkeep::text::printable;

/// Makes text safe to print, and indents its later lines so that none can pass for our own output.
pub fn indented(text: &str, columns: usize) -> String {
    printable(text.trim_end()).replace('\n', &format!("\n{:columns$}", ""))
}

pub fn bold(text: impl Display) -> String {
    style(text).bold().to_string()
}

/// `1 tool`, `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
