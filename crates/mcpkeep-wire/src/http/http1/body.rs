//! An HTTP/1.1 response body, which holds its connection until it has been read.

use std::io::ErrorKind;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use mcpkeep_core::{Code, Error, Result};
use parking_lot::Mutex;

use super::framing::Framing;
use super::{Connection, MAX_BUFFER_BYTES, Pool, broken, poll_now};

/// How many times a dropped body is polled for an end that has already arrived.
const DRAIN_POLLS: usize = 8;

pub(in crate::http) struct Body {
    framing: Framing,
    /// Gone at the end, or after a failure. It is never locked: the mutex makes a response `Sync`.
    connection: Mutex<Option<Box<Connection>>>,
    pool: Arc<Pool>,
}

impl Body {
    pub fn new(framing: Framing, connection: Box<Connection>, pool: Arc<Pool>) -> Self {
        let mut body = Self {
            framing,
            connection: Mutex::new(Some(connection)),
            pool,
        };
        body.release_if_over();
        body
    }

    /// How many bytes are still to come, if that is known.
    pub fn length(&self) -> Option<u64> {
        match self.framing {
            Framing::Length(left) => Some(left),
            _ => None,
        }
    }

    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let chunk = ready!(self.poll_data(cx));
        if chunk.is_err() {
            *self.connection.get_mut() = None;
        }
        self.release_if_over();
        let cut_short = |error: Error| error.context("the reply was cut short");
        Poll::Ready(chunk.map_err(cut_short).transpose())
    }

    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        let garbled = |why| Error::new(Code::ConnectionLost, why);
        let Some(connection) = self.connection.get_mut() else {
            return Poll::Ready(Ok(None));
        };
        loop {
            let data = (self.framing.take(&mut connection.received)).map_err(garbled)?;
            if !data.is_empty() || self.framing == Framing::END {
                return Poll::Ready(Ok(Some(data).filter(|data| !data.is_empty())));
            }
            if connection.received.len() >= MAX_BUFFER_BYTES {
                return Poll::Ready(Err(garbled("a line between its chunks is too long")));
            }
            match ready!(connection.poll_receive(cx)) {
                Ok(()) => {}
                // Also without TLS's `close_notify`, which Python's servers do not send. JSON and
                // events show for themselves whether they are whole.
                Err(cause)
                    if self.framing == Framing::UntilClose
                        && cause.kind() == ErrorKind::UnexpectedEof =>
                {
                    self.framing = Framing::END;
                }
                Err(cause) => return Poll::Ready(Err(broken(cause))),
            }
        }
    }

    fn release_if_over(&mut self) {
        let is_over = self.framing == Framing::END;
        if let Some(connection) = self.connection.get_mut().take_if(|_| is_over) {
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
            poll_now(|cx| self.poll_chunk(cx));
        }
    }
}
