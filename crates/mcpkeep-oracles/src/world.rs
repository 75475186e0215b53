//! What the parsers behind a client or a manager need around them. Nothing here opens a socket.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};

use mcpkeep::system::Network;
use mcpkeep::{ByteStream, Clock, Manager, OsRandom, Proxy, Timestamp, async_trait};
use mcpkeep_oauth::Context;
use mcpkeep_wire::http::{HttpClient, HttpOptions};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::runtime::{Builder, Runtime};

/// Where the canned replies seem to come from.
pub const ORIGIN: &str = "http://127.0.0.1";
pub const NOW: Timestamp = Timestamp::constant(1_000_000_000, 0);

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// It is shut down and its store is gone, but it still has its key.
pub static MANAGER: LazyLock<Manager> = LazyLock::new(|| {
    let home = tempfile::tempdir().unwrap();
    block_on(async {
        let builder = Manager::builder().home(home.path().join("home"));
        let manager = builder.build().await.unwrap();
        manager.shutdown().await;
        manager
    })
});

/// `headers` are whole lines.
pub fn reply(status: usize, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let framing = format!("connection: close\r\ncontent-length: {length}\r\n");
    let head = format!("HTTP/1.1 {status} Canned\r\n{headers}{framing}\r\n");
    [head.as_bytes(), body].concat()
}

/// Each request to [`ORIGIN`] gets the first reply whose text is in its request line.
pub fn answering(replies: Vec<(&'static str, Vec<u8>)>) -> Context {
    let options = HttpOptions {
        proxy: Proxy::None,
        ..HttpOptions::default()
    };
    Context {
        http: HttpClient::new(Arc::new(Canned(replies.into())), options).unwrap(),
        clock: Arc::new(Stopped),
        random: Arc::new(OsRandom),
    }
}

#[derive(Debug)]
struct Stopped;

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        NOW
    }
}

#[derive(Debug)]
struct Canned(Arc<[(&'static str, Vec<u8>)]>);

#[async_trait]
impl Network for Canned {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Err(io::ErrorKind::NotFound.into())
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        if address != SocketAddr::from(([127, 0, 0, 1], 80)) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (near, far) = tokio::io::duplex(1 << 16);
        let replies = self.0.clone();
        tokio::spawn(async move {
            let mut far = BufReader::new(far);
            // Anything else is the start of TLS, which may never send a line break.
            if !matches!(far.fill_buf().await?, [b'G' | b'P', ..]) {
                return Ok(0);
            }
            let mut line = String::new();
            far.read_line(&mut line).await?;
            let (_, reply) = replies.iter().find(|(to, _)| line.contains(to)).unwrap();
            far.write_all(reply).await?;
            far.shutdown().await?;
            tokio::io::copy(&mut far, &mut tokio::io::sink()).await
        });
        Ok(Box::new(near))
    }
}
