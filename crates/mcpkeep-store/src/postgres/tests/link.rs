//! A network between a store and its database, which fails when told to.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use super::database::Database;

/// A request that holds this text sets off [`Mode::LoseReply`] and [`Mode::LoseRequest`].
pub const TRIGGER: &str = "the ill-fated record";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Working,
    /// Connections end as soon as they are used.
    Down,
    /// Whatever is sent vanishes.
    Silent,
    /// Then it works again, or is down.
    LoseReply {
        recover: bool,
    },
    LoseRequest,
}

pub struct Link {
    pub url: Url,
    mode: Arc<Mutex<Mode>>,
    _running: JoinSet<()>,
}

impl Link {
    pub async fn to(database: &Database) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = database.url.clone();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
        let port = listener.local_addr().unwrap().port();
        url.set_port(Some(port)).unwrap();
        url.set_query(Some("sslmode=disable"));
        let mode = Arc::new(Mutex::new(Mode::Working));
        let (shared, mut _running) = (mode.clone(), JoinSet::new());
        _running.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server.clone(), shared.clone()));
            }
        });
        Self {
            url,
            mode,
            _running,
        }
    }

    pub fn set(&self, mode: Mode) {
        *self.mode.lock().unwrap() = mode;
    }

    pub fn mode(&self) -> Mode {
        *self.mode.lock().unwrap()
    }
}

async fn carry(mut client: TcpStream, server: String, mode: Arc<Mutex<Mode>>) -> Option<()> {
    const READY_FOR_QUERY: &[u8] = b"Z\0\0\0\x05I";
    let mut server = TcpStream::connect(server).await.ok()?;
    // With room for a whole request, so that the trigger is not cut in two.
    let (mut request, mut reply) = (Vec::with_capacity(1 << 20), Vec::with_capacity(1 << 16));
    loop {
        tokio::select! {
            read = client.read_buf(&mut request) => read.ok().filter(|bytes| *bytes > 0)?,
            read = server.read_buf(&mut reply) => read.ok().filter(|bytes| *bytes > 0)?,
        };
        let is_fated = String::from_utf8_lossy(&request).contains(TRIGGER);
        let now = *mode.lock().unwrap();
        match now {
            Mode::Down => return None,
            Mode::Silent => {}
            Mode::LoseRequest if is_fated => {
                *mode.lock().unwrap() = Mode::Working;
                return None;
            }
            Mode::LoseReply { recover } if is_fated => {
                server.write_all(&request).await.ok()?;
                while !reply.ends_with(READY_FOR_QUERY) {
                    let read = server.read_buf(&mut reply).await;
                    read.ok().filter(|bytes| *bytes > 0)?;
                }
                *mode.lock().unwrap() = if recover { Mode::Working } else { Mode::Down };
                return None;
            }
            _ => {
                server.write_all(&request).await.ok()?;
                client.write_all(&reply).await.ok()?;
            }
        }
        request.clear();
        reply.clear();
    }
}
