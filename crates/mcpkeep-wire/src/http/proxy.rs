//! Which proxy a URL goes through, and opening a tunnel there.

use std::{fmt, io};

use http::{HeaderValue, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use mcpkeep_core::{Code, Error, Result, text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::{Position, Url};

use super::connection::OUR_USER_AGENT;
use crate::network::ByteStream;

const LONGEST_TUNNEL_REPLY: usize = 16 * 1024;
const MOST_TUNNEL_HEADERS: usize = 100;

/// The HTTP proxy for requests to other machines.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proxy {
    /// As `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` say, in either case.
    #[default]
    FromEnvironment,
    /// Connect directly.
    None,
    /// This `http` or `https` proxy, with any credentials in the URL.
    Url(Url),
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FromEnvironment => f.write_str("FromEnvironment"),
            Self::None => f.write_str("None"),
            Self::Url(url) => write!(f, "Url({})", text::display_url(url)),
        }
    }
}

pub(super) struct Proxies(Matcher);

impl Proxies {
    pub fn new(proxy: &Proxy) -> Result<Self> {
        Ok(Self(match proxy {
            Proxy::FromEnvironment => Matcher::from_env(),
            Proxy::None => Matcher::builder().build(),
            Proxy::Url(url) if matches!(url.scheme(), "http" | "https") => {
                Matcher::builder().all(url.to_string()).build()
            }
            Proxy::Url(_) => return Err(unsupported(Code::InvalidInput)),
        }))
    }

    pub fn hop_for(&self, url: &Url) -> Result<Option<Hop>> {
        let origin = format!(
            "{}://{}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterPort]
        );
        let origin = origin.parse().map_err(|_| {
            Error::new(
                Code::Unreachable,
                format!("{} has no usable host name", text::display_url(url)),
            )
        })?;
        let Some(proxy) = self.0.intercept(&origin) else {
            return Ok(None);
        };
        match Url::parse(&proxy.uri().to_string()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(Hop {
                url,
                credentials: proxy.basic_auth().cloned(),
            })),
            // Going round it would send traffic where the operator said that it must not go.
            _ => Err(unsupported(Code::Unreachable)),
        }
    }
}

/// A proxy that was chosen for one origin.
pub(super) struct Hop {
    pub url: Url,
    pub credentials: Option<HeaderValue>,
}

impl Hop {
    /// Turns a stream to the proxy into one to the host of `target`.
    pub async fn tunnel(&self, stream: &mut dyn ByteStream, target: &Url) -> Result<()> {
        let error = match self.ask_for_tunnel(stream, target).await {
            Ok(status) if status.is_success() => return Ok(()),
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
        target: &Url,
    ) -> io::Result<StatusCode> {
        let (host, port) = (
            target.host_str().unwrap_or_default(),
            target.port_or_known_default().unwrap_or_default(),
        );
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\nUser-Agent: {OUR_USER_AGENT}\r\n").into_bytes();
        if let Some(credentials) = &self.credentials {
            request.extend([b"Proxy-Authorization: ", credentials.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        stream.write_all(&request).await?;
        stream.flush().await?;

        // In TLS the client speaks first, so nothing of the tunnel can follow the reply's head.
        let mut reply = Vec::with_capacity(1024);
        loop {
            if reply.len() > LONGEST_TUNNEL_REPLY || stream.read_buf(&mut reply).await? == 0 {
                return Err(io::Error::other("its reply has no end"));
            }
            let mut headers = [httparse::EMPTY_HEADER; MOST_TUNNEL_HEADERS];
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

fn unsupported(code: Code) -> Error {
    Error::new(
        code,
        "the proxy is not an HTTP proxy, and no other kind is supported",
    )
    .with_hint("set HTTPS_PROXY to an http:// or https:// URL, or name the host in NO_PROXY")
}
