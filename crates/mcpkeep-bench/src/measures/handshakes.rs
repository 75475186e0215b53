//! How many TLS handshakes a burst of calls to an HTTP/2 origin costs.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{Method, Request, Response};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use super::Bench;
use crate::client::Client;
use crate::payload::{ECHO, Era};
use crate::report::Report;
use crate::subjects::mcpkeep::Home;
use crate::upstream::{Kind, reply_body};

const CALLS: usize = 200;
const PAUSE: Duration = Duration::from_secs(6);
/// The least that RFC 9113 recommends.
const MAX_STREAMS: u32 = 100;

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
        let mut builder = h2::server::Builder::new();
        builder.max_concurrent_streams(MAX_STREAMS);
        let mut connection = builder.handshake(stream).await?;
        while let Some((request, reply)) = connection.accept().await.transpose()? {
            tokio::spawn(self.clone().answer(request, reply));
        }
        Ok(())
    }

    async fn answer(
        self: Arc<Self>,
        mut request: Request<RecvStream>,
        mut reply: SendResponse<bytes::Bytes>,
    ) -> Result<()> {
        let mut message = String::new();
        while let Some(chunk) = request.body_mut().data().await.transpose()? {
            request
                .body_mut()
                .flow_control()
                .release_capacity(chunk.len())?;
            message += str::from_utf8(&chunk)?;
        }
        if message.contains("tools/call") {
            self.all_calls.wait().await;
        }
        let (status, body) = match *request.method() {
            Method::POST => (200, reply_body(Kind::of(Era::Stateless), "s0", &message)?),
            _ => (405, String::new()),
        };
        let head = Response::builder().status(status);
        let head = head.header("content-type", "application/json").body(())?;
        Ok(reply
            .send_response(head, false)?
            .send_data(body.into(), true)?)
    }
}

pub async fn handshakes(_: &Bench, report: &mut Report) -> Result<()> {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    let origin = Arc::new(Origin {
        tls: Arc::new(config).into(),
        handshakes: AtomicU32::new(0),
        all_calls: Barrier::new(CALLS),
    });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (url, serving) = (
        format!("https://{}/mcp", listener.local_addr()?),
        origin.clone(),
    );
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serving.clone().serve(socket));
        }
    });

    let home = Home::new(None)?;
    let roots = home.folder.path().join("roots.pem");
    std::fs::write(&roots, own.cert.pem())?;
    let options = [
        "--ca-file",
        roots.to_str().context("a path that is not UTF-8")?,
    ];
    let service = home
        .serve(&home.run(&["key", "create"]).await?, &options)
        .await?;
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
