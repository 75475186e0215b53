//! Where a response's body ends, and which of its bytes are data (RFC 9112, sections 6 and 7).

use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;

/// What comes next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Framing {
    /// This many bytes, which end the body.
    Length(u64),
    /// Everything until the server closes the connection.
    UntilClose,
    /// The line with a chunk's size.
    ChunkSize,
    /// This many bytes of a chunk, and then a line break.
    Chunk(u64),
    /// Fields that we have no use for, up to an empty line.
    Trailers,
}

impl Framing {
    /// No more is to come.
    pub const END: Self = Self::Length(0);

    /// Takes the next data out of `received`. It is empty at the end, or if more has to be read.
    pub fn take(&mut self, received: &mut BytesMut) -> Result<Bytes, &'static str> {
        while self.skip_delimiter(received)? {}
        let length = match self {
            Self::Length(left) | Self::Chunk(left) => {
                let length = (*left).min(received.len() as u64);
                *left -= length;
                length as usize
            }
            Self::UntilClose => received.len(),
            Self::ChunkSize | Self::Trailers => 0,
        };
        let data = received.split_to(length).freeze();
        // So the end is known with the last data. A fault here is found again by the next call.
        while self.skip_delimiter(received) == Ok(true) {}
        Ok(data)
    }

    /// Says whether one was next, and had arrived whole.
    fn skip_delimiter(&mut self, received: &mut BytesMut) -> Result<bool, &'static str> {
        let (length, next) = match (*self, &received[..]) {
            (_, []) | (Self::Chunk(0), b"\r") => return Ok(false),
            (Self::Chunk(0), [b'\r', b'\n', ..]) => (2, Self::ChunkSize),
            (Self::Chunk(0), _) => return Err("a chunk is longer than its size"),
            (Self::ChunkSize, line @ [first, ..]) => match httparse::parse_chunk_size(line) {
                Ok(Status::Partial) => return Ok(false),
                Ok(Status::Complete((length, size))) if first.is_ascii_hexdigit() => match size {
                    0 => (length, Self::Trailers),
                    size => (length, Self::Chunk(size)),
                },
                _ => return Err("a chunk has no valid size"),
            },
            (Self::Trailers, lines) => match memchr::memmem::find(lines, b"\r\n") {
                Some(0) => (2, Self::END),
                Some(end) => (end + 2, Self::Trailers),
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        received.advance(length);
        *self = next;
        Ok(true)
    }
}
