//! Opening a tunnel through a proxy.

use bytes::BytesMut;
use http::{HeaderValue, Method, StatusCode};
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, hint, text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::http1::head::Head;
use super::http1::{broken, closed_early};
use super::outgoing::OUR_USER_AGENT;
use crate::network::ByteStream;

/// A proxy that was chosen for one origin.
#[derive(Clone)]
pub(super) struct ProxyServer {
    pub url: Url,
    pub credentials: Option<HeaderValue>,
    /// The variable or setting that names it.
    pub source: &'static str,
}

impl ProxyServer {
    /// Turns a stream to the proxy into one to `host`, which is the name or an address of `target`.
    pub async fn tunnel(
        &self,
        stream: &mut dyn ByteStream,
        host: &str,
        target: &Url,
    ) -> Result<()> {
        let port = target.port_or_known_default().unwrap_or_default();
        let error = match self.send_connect(stream, &format!("{host}:{port}")).await {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status @ StatusCode::FORBIDDEN) if target.scheme() == "http" => {
                let allow =
                    "have the proxy allow CONNECT to this port, or name the host in NO_PROXY";
                refusal(status)
                    .with_hint(hint!["use the server's https:// URL"].or(Part::for_operator(allow)))
            }
            Ok(status) => refusal(status),
            Err(error) => error
                .with_code(Code::Unreachable)
                .context("the proxy opened no tunnel"),
        };
        Err(error.context(format!("cannot connect to {}", text::display_url(target))))
    }

    async fn send_connect(&self, stream: &mut dyn ByteStream, to: &str) -> Result<StatusCode> {
        let mut request =
            format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\nUser-Agent: {OUR_USER_AGENT}\r\n");
        if let Some(credentials) = self.credentials.as_ref().and_then(|it| it.to_str().ok()) {
            request.extend(["Proxy-Authorization: ", credentials, "\r\n"]);
        }
        request += "\r\n";
        stream.write_all(request.as_bytes()).await.map_err(broken)?;
        stream.flush().await.map_err(broken)?;
        // In TLS and HTTP the client speaks first, so this cannot read any of the tunnel.
        let mut received = BytesMut::new();
        loop {
            if stream.read_buf(&mut received).await.map_err(broken)? == 0 {
                return Err(broken(closed_early()));
            }
            if let Some(head) = Head::take(&mut received, &Method::CONNECT)? {
                return Ok(head.status);
            }
        }
    }
}

pub(super) fn refusal(status: StatusCode) -> Error {
    // tinyproxy answers a wrong password with 401.
    let hint = if matches!(status.as_u16(), 401 | 407) {
        "put the proxy's credentials in its URL, as in http://user:password@proxy:3128"
    } else {
        "check that the proxy allows this host, or name the host in NO_PROXY"
    };
    let message = format!("the proxy answered HTTP {status}");
    Error::new(Code::Unreachable, message).with_hint(Part::for_operator(hint))
}
