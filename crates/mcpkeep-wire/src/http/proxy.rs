//! Opening a tunnel through a proxy.

use std::future::pending;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, hint, text};
use url::Url;

use super::http1::broken;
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
    pub fn authorize(&self, headers: &mut HeaderMap) {
        if let Some(credentials) = &self.credentials {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
    }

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

    /// hyper-util's `Tunnel` does not report the status of a refusal, which our errors need.
    async fn send_connect(&self, stream: &mut dyn ByteStream, to: &str) -> Result<StatusCode> {
        let mut request = Request::connect(to)
            .header(HOST, to)
            .header(USER_AGENT, OUR_USER_AGENT)
            .body(Full::<Bytes>::default())
            .map_err(|cause| Error::new(Code::Unreachable, cause.to_string()))?;
        self.authorize(request.headers_mut());
        let (mut sender, driver) = http1::Builder::new()
            .title_case_headers(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(broken)?;
        // In TLS and HTTP the client speaks first, so hyper cannot have read any of the tunnel.
        tokio::select! {
            response = sender.send_request(request) => Ok(response.map_err(broken)?.status()),
            never = driver.without_shutdown().map(drop).then(|()| pending()) => never,
        }
    }
}

pub(super) fn refusal(status: StatusCode) -> Error {
    let hint = if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        "put the proxy's credentials in its URL, as in http://user:password@proxy:3128"
    } else {
        "check that the proxy allows this host, or name the host in NO_PROXY"
    };
    let message = format!("the proxy answered HTTP {status}");
    Error::new(Code::Unreachable, message).with_hint(Part::for_operator(hint))
}
