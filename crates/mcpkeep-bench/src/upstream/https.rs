//! TLS and HTTP/2 for a server on loopback.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{Method, Request, Response};
use rcgen::{CertifiedKey, KeyPair};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::server::TlsStream;

use super::kind::Kind;
use super::replies::reply_body;

/// The least that RFC 9113 recommends.
const MAX_STREAMS: u32 = 100;

static IDENTITY: LazyLock<Result<CertifiedKey<KeyPair>, rcgen::Error>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]));

/// The certificate of every server here, in PEM.
pub fn certificate() -> Result<String> {
    Ok(IDENTITY.as_ref()?.cert.pem())
}

pub fn acceptor(protocols: &[&str]) -> Result<TlsAcceptor> {
    let own = IDENTITY.as_ref()?;
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key)?;
    config.alpn_protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();
    Ok(Arc::new(config).into())
}

/// Each answer waits for `before_answer`, which is told whether the request is a call.
pub async fn serve_http2<F: Future<Output = ()> + Send>(
    stream: TlsStream<TcpStream>,
    before_answer: impl Fn(bool) -> F + Clone + Send + 'static,
) -> Result<()> {
    let mut builder = h2::server::Builder::new();
    builder.max_concurrent_streams(MAX_STREAMS);
    let mut connection = builder.handshake(stream).await?;
    while let Some((mut request, reply)) = connection.accept().await.transpose()? {
        let before_answer = before_answer.clone();
        tokio::spawn(async move {
            let message = read(request.body_mut()).await?;
            let waiting = before_answer(message.contains("tools/call"));
            waiting.await;
            answer(&request, &message, reply)
        });
    }
    Ok(())
}

async fn read(body: &mut RecvStream) -> Result<String> {
    let mut message = String::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        message += str::from_utf8(&chunk)?;
    }
    Ok(message)
}

fn answer(
    request: &Request<RecvStream>,
    message: &str,
    mut reply: SendResponse<Bytes>,
) -> Result<()> {
    let (status, body) = match (request.method(), Kind::read(request.uri().path())) {
        (&Method::POST, Some((kind, server))) => match reply_body(kind, server, message)? {
            body if body.is_empty() => (202, body),
            body => (200, body),
        },
        _ => (405, String::new()),
    };
    let head = Response::builder().status(status);
    let head = head.header("content-type", "application/json").body(())?;
    Ok(reply
        .send_response(head, false)?
        .send_data(body.into(), true)?)
}
