//! Sending a socket's small writes together with those of the other tasks that are ready.
//!
//! Writes that follow each other closely wake their reader once, and find the kernel's code in the
//! CPU's cache. Each task could yield before it writes, but it would then be polled twice as often.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::AsyncWrite;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// No budget counts these bytes. A write that does not fit is made at once.
const MAX_HELD_BYTES: usize = 8 << 10;
const MAX_BATCH: usize = 256;

thread_local! {
    /// Each thread has its own, so that one which is held up delays no other's writes.
    static BATCH: RefCell<Option<(runtime::Id, mpsc::Sender<Arc<Shared>>)>> = const { RefCell::new(None) };
}

/// Holds a small write to a TCP connection back until the thread's other ready tasks have run.
///
/// What it holds is then sent with no further call, as the kernel's own buffer is. So a flush does
/// nothing, and a failure shows in a later write.
#[derive(derive_more::Debug)]
#[debug("BatchedWriter {{ .. }}")]
pub struct BatchedWriter {
    shared: Arc<Shared>,
    /// The socket took only part of the last write. The rest is not held, since whoever closes an
    /// idle connection must not cut a slow reader's message short.
    is_behind: bool,
}

struct Shared {
    socket: OwnedWriteHalf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    held: Vec<u8>,
    failure: Option<ErrorKind>,
    /// Sends what the socket had no room for, unless the writer is dropped first.
    finishing: Option<AbortOnDropHandle<()>>,
}

impl BatchedWriter {
    /// Also turns Nagle's algorithm off, which would delay each batch again.
    pub fn new(socket: OwnedWriteHalf) -> Self {
        let _ = socket.as_ref().set_nodelay(true);
        let (state, is_behind) = (Mutex::default(), false);
        let shared = Arc::new(Shared { socket, state });
        Self { shared, is_behind }
    }

    /// Repeats `write` until the socket takes it.
    fn poll_until_taken<T>(
        &self,
        cx: &mut Context<'_>,
        write: impl Fn(&Shared) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        loop {
            ready!(self.shared.socket.as_ref().poll_write_ready(cx))?;
            match write(&self.shared) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }
}

impl Shared {
    fn send_held(&self) -> io::Result<()> {
        let state = &mut *self.state.lock();
        while !state.held.is_empty() {
            match self.socket.try_write(&state.held) {
                Ok(sent) => state.held = state.held.split_off(sent),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
                Err(error) => (state.held, state.failure) = (Vec::new(), Some(error.kind())),
            }
        }
        state.failure.map_or(Ok(()), |kind| Err(kind.into()))
    }

    fn is_blocked(&self) -> bool {
        (self.send_held()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Sends what is held, if need be in a task of its own.
    fn send(self: Arc<Self>) {
        if self.is_blocked() {
            let writer = self.clone();
            let finishing = tokio::spawn(async move {
                while writer.socket.writable().await.is_ok() && writer.is_blocked() {}
            });
            let mut state = self.state.lock();
            if state.failure.is_none() {
                state.finishing = Some(AbortOnDropHandle::new(finishing));
            } else {
                finishing.abort();
            }
        }
    }

    fn join_batch(self: Arc<Self>, runtime: &Handle) {
        let left_out = BATCH.with_borrow(|batch| match batch {
            Some((id, batch)) if *id == runtime.id() => {
                batch.try_send(self).err().map(|it| it.into_inner())
            }
            _ => Some(self),
        });
        let Some(first) = left_out else { return };
        let (batch, mut others) = mpsc::channel(MAX_BATCH);
        BATCH.set(Some((runtime.id(), batch)));
        runtime.spawn(async move {
            tokio::task::yield_now().await;
            others.close();
            first.send();
            while let Some(writer) = others.recv().await {
                writer.send();
            }
        });
    }
}

impl Drop for BatchedWriter {
    fn drop(&mut self) {
        let _ = self.shared.send_held();
        *self.shared.state.lock() = State {
            failure: Some(ErrorKind::NotConnected),
            ..State::default()
        };
    }
}

impl AsyncWrite for BatchedWriter {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let mut state = self.shared.state.lock();
        let fits = state.failure.is_none() && state.held.len() + length <= MAX_HELD_BYTES;
        if fits
            && !self.is_behind
            && let Ok(runtime) = Handle::try_current()
        {
            let is_first = state.held.is_empty();
            state.held.reserve(length);
            (parts.iter()).for_each(|part| state.held.extend_from_slice(part));
            drop(state);
            if is_first {
                self.shared.clone().join_batch(&runtime);
            }
            return Poll::Ready(Ok(length));
        }
        drop(state);
        let taken = ready!(self.poll_until_taken(cx, |shared| {
            shared.send_held()?;
            shared.socket.try_write_vectored(parts)
        }))?;
        self.is_behind = taken < length;
        Poll::Ready(Ok(taken))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_until_taken(cx, Shared::send_held))?;
        Poll::Ready(SockRef::from(self.shared.socket.as_ref()).shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests;
