//! Name resolution and TCP, behind a trait so that a simulation can supply its own.

use std::fmt::Debug;
use std::io;
use std::net::{IpAddr, SocketAddr};

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// Any two-way stream of bytes.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> ByteStream for T {}

/// The way out to other machines. Resolving and dialling are apart, so that the address that was
/// checked is the one that is dialled.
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
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}
