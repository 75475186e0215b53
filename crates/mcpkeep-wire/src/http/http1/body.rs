//! An HTTP/1.1 response body, which holds its connection until it has been read.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body as _, Frame, Incoming};
use mcpkeep_core::Result;
use parking_lot::Mutex;

use super::{Connection, Pool, broken, poll_now};

/// How many times a dropped body is polled for an end that has already arrived.
const DRAIN_POLLS: usize = 8;

pub(in crate::http) struct Body {
    pub incoming: Incoming,
    /// Never locked: the mutex only makes a response `Sync`.
    connection: Mutex<Option<Box<Connection>>>,
    pool: Arc<Pool>,
}

impl Body {
    pub fn new(incoming: Incoming, connection: Box<Connection>, pool: Arc<Pool>) -> Self {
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

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        if let Some(connection) = self.connection.get_mut() {
            connection.drive(cx);
        }
        let frame = ready!(Pin::new(&mut self.incoming).poll_frame(cx)).transpose();
        match frame {
            Ok(frame) => {
                if frame.is_none() || self.incoming.is_end_stream() {
                    self.release();
                }
                Poll::Ready(frame.map(Ok))
            }
            Err(cause) => {
                *self.connection.get_mut() = None;
                Poll::Ready(Some(Err(broken(cause).context("the reply was cut short"))))
            }
        }
    }

    fn release(&mut self) {
        if let Some(connection) = self.connection.get_mut().take() {
            self.pool.put(connection);
        }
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
            poll_now(|cx| self.poll_frame(cx));
        }
    }
}
