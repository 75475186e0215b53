//! What is kept of a message that is too large: enough to tell which request it belongs to.
//!
//! The official TypeScript SDK writes a reply's `id` after its result, so the whole message has to
//! be read.

use bytes::Bytes;
use mcpkeep_core::Result;

use crate::failure::too_large;

const MAX_OUTLINE_BYTES: usize = 4096;
/// A message that goes on for this many times the limit, and this long, is taken to be endless.
const MAX_OVERSIZE_FACTOR: usize = 16;
const MIN_SKIPPED_BYTES: usize = 16 << 20;

/// The top level of a JSON text, with `{}` in place of each object or array inside it.
#[derive(Default)]
pub(crate) struct Outline {
    kept: Vec<u8>,
    skipped: usize,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Outline {
    /// Fails once the message seems endless. `limit` is the size that it has already passed.
    pub fn feed(&mut self, bytes: &[u8], limit: usize) -> Result<()> {
        self.skipped += bytes.len();
        for &byte in bytes {
            let depth_before = self.depth;
            match (self.in_string, byte) {
                _ if std::mem::take(&mut self.after_backslash) => {}
                (true, b'\\') => self.after_backslash = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            match (depth_before, self.depth) {
                (1, 2) => self.kept.extend_from_slice(b"{}"),
                (..2, _) if self.in_string || !byte.is_ascii_whitespace() => self.kept.push(byte),
                _ => {}
            }
            if self.kept.len() > MAX_OUTLINE_BYTES {
                break;
            }
        }
        let max_skipped = limit
            .saturating_mul(MAX_OVERSIZE_FACTOR)
            .max(MIN_SKIPPED_BYTES);
        match self.kept.len() > MAX_OUTLINE_BYTES || self.skipped > max_skipped {
            true => Err(too_large("a message from the server", limit)),
            false => Ok(()),
        }
    }

    pub fn finish(self) -> Bytes {
        self.kept.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_top_level_is_kept_wherever_the_chunks_are_cut() {
        let text = r#"{"result": {"id": 1, "a": ["}\"", "\\"]}, "b": [{}], "id": "a \"{"}"#;
        for length in 1..text.len() {
            let mut outline = Outline::default();
            for chunk in text.as_bytes().chunks(length) {
                outline.feed(chunk, 1).unwrap();
            }
            assert_eq!(outline.finish(), r#"{"result":{},"b":{},"id":"a \"{"}"#);
        }
    }
}
