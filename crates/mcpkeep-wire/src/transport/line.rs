//! One line from a server, with a limit that holds while it arrives.

use bytes::Bytes;
use mcpkeep_core::Result;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::outline::Outline;
use crate::{Budget, Resource};

const CHUNK_BYTES: usize = 64 << 10;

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
    budget: &Budget,
) -> Result<Option<Line>> {
    let (mut part, max) = (Vec::new(), limit.saturating_add(2));
    let mut charge = budget.charge(Resource::Replies, 0);
    while !part.ends_with(b"\n") {
        charge.cover(part.len(), max).await;
        if !read_more(&mut reader, max - part.len(), &mut part).await {
            break;
        }
    }
    if part.is_empty() {
        return Ok(None);
    }
    let content = part.strip_suffix(b"\n").unwrap_or(&part);
    if content.strip_suffix(b"\r").unwrap_or(content).len() <= limit {
        return Ok(Some(Line::Whole(charge.attach(part.into()))));
    }
    let mut outline = Outline::default();
    loop {
        outline.feed(&part, limit)?;
        if part.is_empty() || part.ends_with(b"\n") {
            return Ok(Some(Line::Oversized(outline.finish())));
        }
        part.clear();
        read_more(&mut reader, CHUNK_BYTES, &mut part).await;
    }
}

/// Appends up to the end of the line, a chunk or `max_bytes`. False if that was nothing.
async fn read_more(
    reader: impl AsyncBufRead + Unpin,
    max_bytes: usize,
    part: &mut Vec<u8>,
) -> bool {
    let mut chunk = reader.take(max_bytes.min(CHUNK_BYTES) as u64);
    matches!(chunk.read_until(b'\n', part).await, Ok(1..))
}
