//! A change as a unified diff that is safe to show.

use mcpkeep::Result;
use mcpkeep_core::config::TextFile;
use mcpkeep_core::sensitive;
use mcpkeep_core::text::{printable, redact};

use similar::TextDiff;

use super::change::Target;
use crate::hosts::document::Document;
use crate::hosts::edit::DIFF_TIMEOUT;
use crate::hosts::secrets;

const CONTEXT_LINES: usize = 2;
const MAX_LINE_BYTES: usize = 2000;

pub fn shown(target: &Target, after: Option<&[u8]>) -> Result<String> {
    let after = TextFile::decode(after.unwrap_or_default())?;
    let document = Document::parse(after.text(), target.syntax())?;
    let mut found = Vec::new();
    for value in [&target.document.value, &document.value] {
        secrets::in_document(value, false, &mut found);
    }
    let mut differ = TextDiff::configure();
    let diff = differ
        .timeout(DIFF_TIMEOUT)
        .diff_lines(target.file.text(), after.text());
    let path = target.place.path.display();
    let mut text = format!("--- {path}\n+++ {path}\n");
    for hunk in diff
        .unified_diff()
        .context_radius(CONTEXT_LINES)
        .iter_hunks()
    {
        text += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            text += &format!("{}{}\n", change.tag(), safe_line(change.value(), &found));
        }
    }
    Ok(printable(&text))
}

/// A file may spell a secret with escapes, or over several lines.
fn safe_line(line: &str, found: &[&str]) -> String {
    let line = line.trim_end();
    if line.len() > MAX_LINE_BYTES {
        return format!("[a line of {} bytes]", line.len());
    }
    let short = found.iter().flat_map(|secret| secret.lines());
    let short = short.filter(|piece| piece.len() <= MAX_LINE_BYTES);
    let pieces = short.flat_map(|secret| secret.split(['"', '\\']).chain([secret]));
    let present = pieces.filter(|piece| line.contains(piece));
    // An old token often lives on in a comment.
    let comment = ["#", "//", "/*"]
        .iter()
        .filter_map(|mark| line.find(mark))
        .min();
    let commented = sensitive::tokens(comment.map_or("", |at| &line[at..]));
    redact(line, present.chain(commented))
}
