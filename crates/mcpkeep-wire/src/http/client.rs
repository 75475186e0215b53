//! The client: a pooled or new connection for each request, and redirects.

use std::borrow::Cow;
use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result, text};
use url::Url;

use super::body::Source;
use super::connector::Connector;
use super::outgoing::{Failure, Outgoing};
use super::pool::{Connection, Pool};
use super::response::lower_content_type;
use super::route::Route;
use super::{
    AddressPolicy, Body, HttpError, HttpRequest, HttpResponse, Proxy, encoding, http1, redirect,
};
use crate::network::Network;

/// How often a request that an HTTP/2 server did not process moves to another connection.
const MAX_RETRIES: usize = 8;

/// The set-up that all requests share.
#[derive(Debug, Clone, Default)]
pub struct HttpOptions {
    /// Certificates to trust beside the platform's. Each entry may hold several.
    pub extra_roots_pem: Vec<Vec<u8>>,
    /// The proxy.
    pub proxy: Proxy,
}

/// Of each version of HTTP.
const MAX_IDLE: usize = 1024;

/// An HTTP client behind the address guard. Clones share their connections.
#[derive(Clone, derive_more::Debug)]
#[debug("HttpClient {{ .. }}")]
pub struct HttpClient {
    pool: Arc<Pool>,
}

impl HttpClient {
    /// This is cheap: the platform's root certificates are loaded at the first use of HTTPS.
    pub fn new(network: Arc<dyn Network>, options: HttpOptions) -> Result<Self> {
        Self::with_max_idle(network, options, MAX_IDLE)
    }

    /// For a process that may open few files, and so can keep fewer idle connections.
    pub fn with_max_idle(
        network: Arc<dyn Network>,
        options: HttpOptions,
        max_idle: usize,
    ) -> Result<Self> {
        let max_idle = max_idle.min(MAX_IDLE);
        Ok(Self {
            pool: Arc::new(Pool::new(Connector::new(network, &options)?, max_idle)),
        })
    }

    /// Sends the request and waits for the head of the response.
    ///
    /// Connecting has a deadline, and the rest is for the caller to bound. Dropping the future
    /// closes the connection or resets the stream, and the request may have been sent.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.send_borrowed(&request).await
    }

    /// As [`HttpClient::send`], for a caller that may have to send it again.
    pub(crate) async fn send_borrowed(
        &self,
        request: &HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        let (mut request, mut followed) = (Cow::Borrowed(request), 0);
        loop {
            let response = self
                .send_once(&request)
                .await
                .map_err(|failure| HttpError {
                    sent: failure.sent || followed > 0,
                    ..failure
                })?;
            if let Some(jar) = &request.cookies {
                jar.store(&response.headers, &request.url);
            }
            if !redirect::follow(&mut request, &response, followed).map_err(HttpError::sent)? {
                let decoded = encoding::decode(response, request.budget.as_ref());
                return decoded.map_err(HttpError::sent);
            }
            followed += 1;
        }
    }

    /// The policy for URLs that the server at `url` supplies: nothing more private than its own
    /// address, and nothing outside `allowed`.
    pub async fn referral_policy(
        &self,
        url: &Url,
        allowed: &AddressPolicy,
    ) -> Result<AddressPolicy> {
        Ok(self
            .pool
            .connector
            .referral_policy_of(url)
            .await?
            .within(allowed))
    }

    /// Checks the address of a URL that a browser will open.
    ///
    /// The browser picks an address for itself, so all must pass. A name that we cannot resolve is
    /// judged as it is behind a proxy.
    pub async fn check(&self, url: &Url, address_policy: &AddressPolicy) -> Result<()> {
        self.pool
            .connector
            .locate(url)
            .await?
            .check(url, address_policy)
    }

    /// Checks a request's address without sending it. Returns the proxy that it would go through.
    pub async fn check_request(&self, request: &HttpRequest) -> Result<Option<Url>> {
        Ok(match self.pool.connector.checked_route(request).await? {
            Route::Direct(_) => None,
            Route::Through(hop, _) => Some(hop.url),
        })
    }

    /// Stops reusing the connections that exist now. After the machine has slept, they may look
    /// open but be dead.
    pub fn forget_connections(&self) {
        self.pool.forget();
    }

    async fn send_once(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        let identity = match &request.client_certificate {
            Some(certificate) => Some(certificate.identity().await.map_err(HttpError::unsent)?),
            None => None,
        };
        let request = Outgoing {
            request,
            identity,
            may_use_http2: self.pool.http2.suits(request),
        };
        let unreachable = |what: String| {
            let message = format!("{} {what}", text::display_url(&request.url));
            HttpError::unsent(Error::new(Code::Unreachable, message))
        };
        let mut refusals = 0;
        loop {
            let connection = match self.pool.take(&request) {
                Some(connection) => connection,
                // Boxed, so that the usual request does not carry the state of a TLS handshake.
                None => Box::pin(self.pool.connect(&request))
                    .await
                    .map_err(HttpError::unsent)?,
            };
            let is_reused = matches!(
                connection,
                Connection::Http1 {
                    is_reused: true,
                    ..
                }
            );
            match self.exchange(connection, &request).await {
                Ok(response) => return Ok(response),
                Err(Failure::Stale) if is_reused => {}
                Err(Failure::Stale) => {
                    return Err(unreachable("closed the connection at once".into()));
                }
                Err(Failure::Refused(_)) if refusals < MAX_RETRIES => refusals += 1,
                Err(Failure::Refused(why)) => {
                    return Err(unreachable(format!("keeps refusing the request: {why}")));
                }
                Err(Failure::NeedsHttp1(failure)) => {
                    self.pool.http2.use_http1_for(&request.url);
                    return Err(failure);
                }
                Err(Failure::Other(failure)) => return Err(failure),
            }
        }
    }

    async fn exchange(
        &self,
        connection: Connection,
        request: &Outgoing<'_>,
    ) -> Result<HttpResponse, Failure> {
        let (status, mut headers, body) = match connection {
            Connection::Http1 { mut connection, .. } => {
                let head = connection.exchange(request).await?;
                let body = http1::Body::new(head.framing, connection, self.pool.http1.clone());
                (head.status, head.headers, Source::Http1(body))
            }
            Connection::Http2(stream) => {
                let (head, body) = stream.exchange(request).await?.into_parts();
                (head.status, head.headers, Source::Http2(body))
            }
        };
        lower_content_type(&mut headers);
        Ok(HttpResponse {
            status,
            headers,
            body: Body(body),
        })
    }
}
