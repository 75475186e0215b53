//! Accepting connections, and closing them gracefully.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use mcpkeep_wire::{BatchedWriter, Resource};
use tokio::io::AsyncWrite;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_io_timeout::TimeoutWriter;

use super::router::Routes;
use crate::access::peers::{Close, Peer, Peers};
use crate::mcp::Service;

/// Idle connections may have half of the open files that no tenant holds, within these bounds.
const MIN_IDLE: usize = 32;
const MAX_IDLE: usize = 4096;
/// What a connection buffers in each direction, and so the longest head of a request.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// The time for a request's headers. It also closes idle connections, so it is longer than the idle
/// timeout of common load balancers.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
/// Without free file descriptors, `accept` fails at once, and the loop would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

struct CloseOnDrop(Arc<Peers>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close_all();
    }
}

/// Accepts connections until the future is dropped, which closes them gracefully. Each becomes one
/// of the service's tasks.
pub(super) async fn accept(listener: TcpListener, routes: Arc<Routes>, service: &Service) {
    let (peers, budget) = (Arc::<Peers>::default(), service.config.manager.budget());
    let _closing = CloseOnDrop(peers.clone());
    loop {
        let room = budget.free(Resource::Files) / 2;
        if peers.idle() > room.clamp(MIN_IDLE, MAX_IDLE) {
            peers.evict();
            tokio::task::yield_now().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => spawn(socket, routes.clone(), service, &peers),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                peers.evict();
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

/// Not inlined, so that the code of a request is compiled once, in this crate.
#[inline(never)]
fn spawn(socket: TcpStream, routes: Arc<Routes>, service: &Service, peers: &Arc<Peers>) {
    let (peer, closing) = peers.add();
    service.tasks.spawn(async move {
        serve(socket, routes, closing, &peer).await;
        peer.remove();
    });
}

async fn serve(
    socket: TcpStream,
    routes: Arc<Routes>,
    closing: oneshot::Receiver<Close>,
    peer: &Arc<Peer>,
) {
    let (reader, writer) = socket.into_split();
    let writer = with_write_timeout(BatchedWriter::new(writer));
    let socket = TokioIo::new(tokio::io::join(reader, writer));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_BUFFER_BYTES)
            // A response is then written from its own bytes, which carry its charge, and not a copy.
            .writev(true)
            .serve_connection(socket, service_fn(|request| routes.answer(request, peer)))
    );
    let close = tokio::select! {
        biased;
        close = closing => close,
        _ = &mut connection => return,
    };
    if close == Ok(Close::AfterReply) {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// A caller that stops reading would otherwise keep its call open for ever.
fn with_write_timeout<S: AsyncWrite>(socket: S) -> Pin<Box<TimeoutWriter<S>>> {
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(WRITE_TIMEOUT));
    Box::pin(socket)
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_waited_for_and_a_stopped_one_is_not() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    let (ours, mut theirs) = duplex(1);
    let mut ours = with_write_timeout(ours);
    let reading = async {
        for _ in 0..4 {
            tokio::time::sleep(WRITE_TIMEOUT / 2).await;
            theirs.read_u8().await.unwrap();
        }
    };
    let (written, ()) = tokio::join!(ours.write_all(b"12345"), reading);
    written.unwrap();
    let error = ours.write_all(b"6").await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}
