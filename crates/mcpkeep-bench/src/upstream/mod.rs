//! A fast MCP server on a thread of its own, which plays every [`Kind`] of server.

pub mod https;
mod kind;
mod replies;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

pub use self::kind::{Kind, Transport};
pub use self::replies::{Answer, answer, chunk, reply_body, stream_start, whole};
use crate::http::Socket;

pub struct Upstream {
    /// One for each [`Transport`].
    addresses: [SocketAddr; 3],
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    requests: AtomicU64,
    open_streams: AtomicU64,
}

impl Upstream {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let counts = Arc::<Counts>::default();
        let listen = |tls: Option<TlsAcceptor>| {
            let _inside = runtime.enter();
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let (listener, counts) = (socket.listen(4096)?, counts.clone());
            let address = listener.local_addr()?;
            runtime.spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(accept(stream, tls.clone(), counts.clone()));
                }
            });
            anyhow::Ok(address)
        };
        let addresses = [
            listen(None)?,
            listen(Some(https::acceptor(&["http/1.1"])?))?,
            listen(Some(https::acceptor(&["h2", "http/1.1"])?))?,
        ];
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Ok(Self { addresses, counts })
    }

    pub fn address(&self, kind: Kind) -> SocketAddr {
        self.addresses[kind.transport as usize]
    }

    pub fn url(&self, kind: Kind, server: &str) -> String {
        let (scheme, address) = (kind.scheme(), self.address(kind));
        format!("{scheme}://{address}{}", kind.path(server))
    }

    /// Every HTTP request so far, of whatever kind.
    pub fn requests(&self) -> u64 {
        self.counts.requests.load(Relaxed)
    }

    pub fn open_streams(&self) -> u64 {
        self.counts.open_streams.load(Relaxed)
    }
}

async fn accept(stream: TcpStream, tls: Option<TlsAcceptor>, counts: Arc<Counts>) -> Result<()> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else {
        return serve(Socket::over(stream), &counts).await;
    };
    let stream = tls.accept(stream).await?;
    if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
        return serve(Socket::over(stream), &counts).await;
    }
    let count = move |_| {
        counts.requests.fetch_add(1, Relaxed);
        async {}
    };
    https::serve_http2(stream, count).await
}

async fn serve(
    mut socket: Socket<impl AsyncRead + AsyncWrite + Unpin>,
    counts: &Counts,
) -> Result<()> {
    loop {
        let request = socket.read().await?;
        counts.requests.fetch_add(1, Relaxed);
        match answer(&request)? {
            Answer::Whole(response) => socket.write(response.as_bytes()).await?,
            Answer::Stream(event) => {
                socket.write(stream_start(&event).as_bytes()).await?;
                counts.open_streams.fetch_add(1, Relaxed);
                let _hung_up = socket.read().await;
                counts.open_streams.fetch_sub(1, Relaxed);
                return Ok(());
            }
        }
    }
}
