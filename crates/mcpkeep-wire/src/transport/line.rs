//! One line from a server, with a limit that holds while it arrives.

use bytes::Bytes;
use mcpkeep_core::Result;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::failure::too_large;

/// The line with its ending, which does not count towards `limit`. `None` once the stream is over.
pub async fn read_line(reader: impl AsyncBufRead + Unpin, limit: usize) -> Result<Option<Bytes>> {
    let mut line = Vec::new();
    let mut bounded = reader.take((limit as u64).saturating_add(2));
    if matches!(bounded.read_until(b'\n', &mut line).await, Ok(0) | Err(_)) {
        return Ok(None);
    }
    let content = line.strip_suffix(b"\n").unwrap_or(&line);
    if content.strip_suffix(b"\r").unwrap_or(content).len() > limit {
        return Err(too_large("a message from the server", limit));
    }
    Ok(Some(line.into()))
}
