//! Opening a tunnel through a proxy.

use std::io;

use http::{HeaderValue, StatusCode};
use mcpkeep_core::{Code, Error, Result, text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::connection::OUR_USER_AGENT;
use crate::network::ByteStream;

const MAX_TUNNEL_REPLY: usize = 16 * 1024;
const MAX_TUNNEL_HEADERS: usize = 100;

/// A proxy that was chosen for one origin.
#[derive(Clone)]
pub(super) struct Hop {
    pub url: Url,
    pub credentials: Option<HeaderValue>,
    /// The variable or setting that names it.
    pub source: &'static str,
}

impl Hop {
    /// Turns a stream to the proxy into one to `host`, which is the name or an address of `target`.
    pub async fn tunnel(
        &self,
        stream: &mut dyn ByteStream,
        host: &str,
        target: &Url,
    ) -> Result<()> {
        let port = target.port_or_known_default().unwrap_or_default();
        let error = match self.ask_for_tunnel(stream, host, port).await {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(StatusCode::FORBIDDEN) if target.scheme() == "http" => {
                refusal(StatusCode::FORBIDDEN).with_hint(
                    "use the server's https:// URL, have the proxy allow CONNECT to this port, or \
                     name the host in NO_PROXY",
                )
            }
            Ok(status) => refusal(status),
            Err(cause) => Error::new(
                Code::Unreachable,
                format!("the proxy opened no tunnel: {cause}"),
            ),
        };
        Err(error.context(format_args!(
            "cannot connect to {}",
            text::display_url(target)
        )))
    }

    async fn ask_for_tunnel(
        &self,
        stream: &mut dyn ByteStream,
        host: &str,
        port: u16,
    ) -> io::Result<StatusCode> {
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\nUser-Agent: {OUR_USER_AGENT}\r\n").into_bytes();
        if let Some(credentials) = &self.credentials {
            request.extend([b"Proxy-Authorization: ", credentials.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        stream.write_all(&request).await?;
        stream.flush().await?;

        // In TLS and HTTP the client speaks first, so nothing of the tunnel can follow the reply's head.
        let mut reply = Vec::with_capacity(1024);
        loop {
            if reply.len() > MAX_TUNNEL_REPLY || stream.read_buf(&mut reply).await? == 0 {
                return Err(io::Error::other("its reply has no end"));
            }
            let mut headers = [httparse::EMPTY_HEADER; MAX_TUNNEL_HEADERS];
            let mut head = httparse::Response::new(&mut headers);
            let status = match head.parse(&reply) {
                Ok(httparse::Status::Partial) => continue,
                Ok(_) => head.code.and_then(|code| StatusCode::from_u16(code).ok()),
                Err(_) => None,
            };
            return status.ok_or_else(|| io::Error::other("its reply is not HTTP"));
        }
    }
}

pub(super) fn refusal(status: StatusCode) -> Error {
    let hint = if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        "put the proxy's credentials in its URL, as in http://user:password@proxy:3128"
    } else {
        "check that the proxy allows this host, or name the host in NO_PROXY"
    };
    Error::new(
        Code::Unreachable,
        format!("the proxy answered HTTP {status}"),
    )
    .with_hint(hint)
}
