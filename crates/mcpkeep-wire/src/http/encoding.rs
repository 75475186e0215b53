//! Undoing a response's `Content-Encoding`, a piece at a time, so that limits apply to the result.

use std::io;
use std::task::{Context, Poll, ready};

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio::task::coop;
use tokio_util::io::{ReaderStream, StreamReader};

use super::body::Source;
use super::{Body, HttpResponse};
use crate::{Budget, Charge, Resource};

/// The other codings are decoded when a server sends them anyway. They are not asked for, because
/// their decoders hold megabytes for each open stream.
pub(super) const ACCEPTED: &str = "gzip";
const MAX_CODINGS: usize = 3;
const CHUNK_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    /// Servers also put a character set or `none` in the header, and mean no coding.
    fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "br" => Some(Self::Brotli),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The most decoded bytes that its decoder keeps, unless that is only 32 KiB.
    fn large_window(self) -> Option<usize> {
        match self {
            Self::Gzip | Self::Deflate => None,
            Self::Zstd => Some(8 << 20),
            Self::Brotli => Some(16 << 20),
        }
    }

    fn undo(self, body: Body, budget: Option<&Budget>) -> Body {
        let encoded = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        // A server may compress each event of a stream by itself, which makes several members.
        let chunks = match self {
            Self::Gzip => {
                let mut decoder = GzipDecoder::new(encoded);
                decoder.multiple_members(true);
                chunks(decoder)
            }
            Self::Zstd => {
                let mut decoder = ZstdDecoder::new_for_http(encoded);
                decoder.multiple_members(true);
                chunks(decoder)
            }
            Self::Deflate => chunks(ZlibDecoder::new(encoded)),
            Self::Brotli => chunks(BrotliDecoder::new(encoded)),
        };
        Body(Source::Decoded(Box::new(Decoded {
            chunks: Mutex::new(chunks),
            yielded: 0,
            uncharged_window: budget.cloned().zip(self.large_window()),
            window: None,
        })))
    }
}

fn chunks(decoder: impl AsyncRead + Send + 'static) -> BoxStream<'static, io::Result<Bytes>> {
    ReaderStream::with_capacity(decoder, CHUNK_BYTES).boxed()
}

pub(super) struct Decoded {
    /// Never locked: the mutex only makes a response `Sync`.
    chunks: Mutex<BoxStream<'static, io::Result<Bytes>>>,
    yielded: usize,
    uncharged_window: Option<(Budget, usize)>,
    window: Option<Charge>,
}

impl Decoded {
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        // A few bytes can decode to gigabytes with no read that would let other tasks run.
        let turn = ready!(coop::poll_proceed(cx));
        let chunk = ready!(self.chunks.get_mut().poll_next_unpin(cx));
        turn.made_progress();
        Poll::Ready(chunk.map(|chunk| self.counted(chunk.map_err(undecodable)?)))
    }

    /// A decoder that has filled one chunk may have filled its whole window, so that is charged
    /// then. It does not wait for room, since the window is in memory already.
    fn counted(&mut self, chunk: Bytes) -> Result<Bytes> {
        self.yielded = self.yielded.saturating_add(chunk.len());
        if self.yielded >= CHUNK_BYTES
            && let Some((budget, bytes)) = self.uncharged_window.take()
        {
            self.window = Some(budget.try_charge(Resource::Replies, bytes)?);
        }
        Ok(chunk)
    }
}

/// The response with a body that yields decoded bytes.
pub(super) fn decode(mut response: HttpResponse, budget: Option<&Budget>) -> Result<HttpResponse> {
    let values = response.headers.get_all(CONTENT_ENCODING).iter();
    let names = values.flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let codings: Vec<_> = names.filter_map(Coding::named).collect();
    if codings.is_empty() || response.body.is_end_stream() {
        return Ok(response);
    }
    if codings.len() > MAX_CODINGS {
        let message = format!("the reply is compressed more than {MAX_CODINGS} times");
        return Err(Error::new(Code::Protocol, message));
    }
    for coding in codings.into_iter().rev() {
        response.body = coding.undo(response.body, budget);
    }
    response.headers.remove(CONTENT_ENCODING);
    response.headers.remove(CONTENT_LENGTH);
    Ok(response)
}

/// A failure of the connection passes through the decoder, and keeps its own code.
fn undecodable(cause: io::Error) -> Error {
    cause.downcast::<Error>().unwrap_or_else(|cause| {
        let message = format!("the reply does not match its Content-Encoding: {cause}");
        Error::new(Code::Protocol, message).with_source(cause)
    })
}
