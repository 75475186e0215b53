//! Name resolution and TCP, behind a trait so that a simulation can supply its own.

use std::fmt::Debug;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;

use crate::BatchedWriter;

/// A notification stream may be silent for hours. Probes keep it in the tables of routers on the
/// way, and tell us when the other end is gone.
const KEEP_ALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10));

/// Any two-way stream of bytes.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> ByteStream for T {}

/// Name resolution and TCP. They are separate steps, so that the address that was checked is the
/// one that is dialled.
#[async_trait]
pub trait Network: Debug + Send + Sync + 'static {
    /// The addresses of a host name, best first.
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;

    /// Opens a connection.
    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>>;
}

/// The operating system's resolver and sockets.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemNetwork;

#[async_trait]
impl Network for SystemNetwork {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((host, 0))
            .await?
            .map(|address| address.ip())
            .collect())
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        let stream = TcpStream::connect(address).await?;
        // Some sandboxes refuse the option, and the connection is still of use.
        let _ = SockRef::from(&stream).set_tcp_keepalive(&KEEP_ALIVE);
        let (reader, writer) = stream.into_split();
        let writer = BatchedWriter::new(writer);
        Ok(Box::new(tokio::io::join(Reader(reader), writer)))
    }
}

/// After a short read, tokio takes a socket to be empty until the runtime next polls for events. This
/// asks the kernel instead, so a connection that was closed while idle is found out before its reuse.
struct Reader(OwnedReadHalf);

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.as_ref().poll_read_ready(cx))?;
            match self.0.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(drop)),
            }
        }
    }
}
