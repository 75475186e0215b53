//! A response body, which holds its connection until it has been read.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use mcpkeep_core::{Error, Result};
use parking_lot::Mutex;

use super::connection::{Connection, broken, poll_now};
use super::pool::Pool;

/// How many times a dropped body is polled for an end that has already arrived.
const DRAIN_POLLS: usize = 8;

/// The bytes of a response, read from the network only as they are asked for.
///
/// At its end the connection goes back to the pool. Dropping it while the server is still sending
/// closes the connection, which the server can see.
#[derive(derive_more::Debug)]
#[debug("Body {{ .. }}")]
pub struct Body {
    incoming: Incoming,
    /// Never locked: the mutex only makes a response `Sync`.
    connection: Mutex<Option<Box<Connection>>>,
    pool: Arc<Pool>,
}

impl Body {
    pub(super) fn new(incoming: Incoming, connection: Box<Connection>, pool: Arc<Pool>) -> Self {
        let mut body = Self {
            incoming,
            connection: Mutex::new(Some(connection)),
            pool,
        };
        if body.incoming.is_end_stream() {
            body.release();
        }
        body
    }

    fn release(&mut self) {
        if let Some(connection) = self.connection.get_mut().take() {
            self.pool.put(connection);
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let body = self.get_mut();
        if let Some(connection) = body.connection.get_mut() {
            connection.drive(cx);
        }
        let frame = ready!(Pin::new(&mut body.incoming).poll_frame(cx)).transpose();
        match frame {
            Ok(frame) => {
                if frame.is_none() || body.incoming.is_end_stream() {
                    body.release();
                }
                Poll::Ready(frame.map(Ok))
            }
            Err(cause) => {
                *body.connection.get_mut() = None;
                Poll::Ready(Some(Err(broken(cause).context("the reply was cut short"))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

/// Readers often stop just before the end: at the last event of a stream, or at the head of a
/// refusal. If the rest is already here, the connection is worth keeping.
impl Drop for Body {
    fn drop(&mut self) {
        for _ in 0..DRAIN_POLLS {
            if self.connection.get_mut().is_none()
                || std::thread::panicking()
                || tokio::runtime::Handle::try_current().is_err()
            {
                return;
            }
            poll_now(|cx| Pin::new(&mut *self).poll_frame(cx));
        }
    }
}
