//! A response body, in either version of HTTP, with its content codings undone.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use mcpkeep_core::{Error, Result};

use super::encoding::Decoded;
use super::{http1, http2};

/// The decoded bytes of a response, read from the network only as they are asked for.
///
/// At its end the connection is free for another request. Dropping it while the server is still
/// sending closes the connection, or resets the HTTP/2 stream, which the server can see.
#[derive(derive_more::Debug)]
#[debug("Body {{ .. }}")]
pub struct Body(pub(super) Source);

pub(super) enum Source {
    Http1(http1::Body),
    Http2(http2::Body),
    Decoded(Box<Decoded>),
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let chunk = match &mut self.get_mut().0 {
            Source::Http1(body) => body.poll_chunk(cx),
            Source::Http2(body) => body.poll_chunk(cx),
            Source::Decoded(body) => body.poll_chunk(cx),
        };
        chunk.map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Source::Http1(body) => body.length() == Some(0),
            Source::Http2(body) => body.is_over(),
            Source::Decoded(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Http1(body) => (body.length()).map_or_else(SizeHint::new, SizeHint::with_exact),
            Source::Http2(_) | Source::Decoded(_) => SizeHint::default(),
        }
    }
}
