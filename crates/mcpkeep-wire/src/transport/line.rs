//! One line from a server, with a limit that holds while it arrives.

use bytes::Bytes;
use mcpkeep_core::Result;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::outline::Outline;

/// A line that was read.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// With its ending, which does not count towards the limit.
    Whole(Bytes),
    /// It was over the limit, and this is its outline.
    Oversized(Bytes),
}

/// `None` once the stream is over.
pub async fn read_line(
    mut reader: impl AsyncBufRead + Unpin,
    limit: usize,
) -> Result<Option<Line>> {
    let Some(mut part) = read_part(&mut reader, limit.saturating_add(2)).await else {
        return Ok(None);
    };
    let content = part.strip_suffix(b"\n").unwrap_or(&part);
    if content.strip_suffix(b"\r").unwrap_or(content).len() <= limit {
        return Ok(Some(Line::Whole(part.into())));
    }
    let mut outline = Outline::default();
    loop {
        outline.feed(&part, limit)?;
        if part.is_empty() || part.ends_with(b"\n") {
            return Ok(Some(Line::Oversized(outline.finish())));
        }
        part = read_part(&mut reader, 64 << 10).await.unwrap_or_default();
    }
}

/// Up to the end of the line, or `max_bytes`.
async fn read_part(reader: impl AsyncBufRead + Unpin, max_bytes: usize) -> Option<Vec<u8>> {
    let mut part = Vec::new();
    let read = reader
        .take(max_bytes as u64)
        .read_until(b'\n', &mut part)
        .await;
    matches!(read, Ok(1..)).then_some(part)
}
