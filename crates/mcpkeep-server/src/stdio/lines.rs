//! One message a line, with a limit that holds while reading.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

pub enum Line {
    Text(Bytes),
    /// The rest of it is skipped.
    TooLong,
}

/// Reports a long line as an item, since an error would end the stream.
pub struct Lines(AnyDelimiterCodec);

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(
            vec![b'\n'],
            Vec::new(),
            limit,
        ))
    }
}

fn line(decoded: Result<Option<Bytes>, AnyDelimiterCodecError>) -> io::Result<Option<Line>> {
    match decoded {
        Ok(text) => Ok(text.map(Line::Text)),
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => Ok(Some(Line::TooLong)),
        Err(AnyDelimiterCodecError::Io(error)) => Err(error),
    }
}

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        line(self.0.decode(buffer))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        line(self.0.decode_eof(buffer))
    }
}

/// Ends when every sender has gone, or the host has.
pub(super) async fn write(
    mut messages: mpsc::Receiver<Bytes>,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    while let Some(message) = messages.recv().await {
        output.write_all(&message).await?;
        output.write_all(b"\n").await?;
        if messages.is_empty() {
            output.flush().await?;
        }
    }
    output.shutdown().await
}
