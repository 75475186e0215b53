//! How many TLS handshakes a burst of calls to an HTTP/2 origin costs.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;

use super::Bench;
use crate::client::Client;
use crate::payload::{ECHO, Era};
use crate::report::Report;
use crate::subjects::mcpkeep::Home;
use crate::upstream::{Kind, https};

const CALLS: usize = 200;
const PAUSE: Duration = Duration::from_secs(6);

struct Origin {
    tls: TlsAcceptor,
    handshakes: AtomicU32,
    /// No call is answered until all have arrived, so they are in flight together.
    all_calls: Barrier,
}

impl Origin {
    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<()> {
        self.handshakes.fetch_add(1, Relaxed);
        socket.set_nodelay(true)?;
        let stream = self.tls.accept(socket).await?;
        https::serve_http2(stream, move |is_call| self.clone().hold(is_call)).await
    }

    async fn hold(self: Arc<Self>, is_call: bool) {
        if is_call {
            self.all_calls.wait().await;
        }
    }
}

pub async fn handshakes(_: &Bench, report: &mut Report) -> Result<()> {
    let origin = Arc::new(Origin {
        tls: https::acceptor(&["h2"])?,
        handshakes: AtomicU32::new(0),
        all_calls: Barrier::new(CALLS),
    });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let path = Kind::of(Era::Stateless).path("s0");
    let url = format!("https://{}{path}", listener.local_addr()?);
    let serving = origin.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serving.clone().serve(socket));
        }
    });

    let home = Home::new(None)?;
    let key = home.run(&["key", "create"]).await?;
    let service = home.serve(&key, &["--ca-file", &home.ca_file()?]).await?;
    let set = json!({"s0": {"url": url}});
    let ready = service.api().await?.reconcile("default", &set).await?;
    ensure!(ready == 1, "the server is not ready");

    let target = service.target(Era::Stateless, 1);
    let mut clients = try_join_all((0..CALLS).map(|_| Client::connect(&target))).await?;
    // The first figure includes the handshake that connected the server.
    for (when, pause) in [("", Duration::ZERO), (", again six seconds later", PAUSE)] {
        tokio::time::sleep(pause).await;
        try_join_all(clients.iter_mut().map(|client| client.call("s0_", ECHO))).await?;
        let measure = format!("{CALLS} calls at once to an HTTP/2 origin{when}: TLS handshakes");
        report.at_most(&measure, "", origin.handshakes.swap(0, Relaxed).into(), 4.0);
    }
    Ok(())
}
