//! The client: a pooled or new connection for each request, and redirects.

use std::borrow::Cow;
use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result, text};
use url::Url;

use super::connection::{Connection, Failure};
use super::connector::Connector;
use super::pool::Pool;
use super::response::lower_content_type;
use super::route::Route;
use super::{AddressPolicy, Body, HttpError, HttpRequest, HttpResponse, Proxy, redirect};
use crate::network::Network;

/// The set-up that all requests share.
#[derive(Debug, Clone, Default)]
pub struct HttpOptions {
    /// Certificates to trust beside the platform's. Each entry may hold several.
    pub extra_roots_pem: Vec<Vec<u8>>,
    /// The proxy.
    pub proxy: Proxy,
}

/// An HTTP/1.1 client behind the address guard. Clones share their connections.
#[derive(Clone, derive_more::Debug)]
#[debug("HttpClient {{ .. }}")]
pub struct HttpClient {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
}

impl HttpClient {
    /// This is cheap: the platform's root certificates are loaded at the first use of HTTPS.
    pub fn new(network: Arc<dyn Network>, options: HttpOptions) -> Result<Self> {
        Ok(Self {
            connector: Arc::new(Connector::new(network, &options)?),
            pool: Arc::default(),
        })
    }

    /// Sends the request and waits for the head of the response.
    ///
    /// Connecting has a deadline, and the rest is for the caller to bound. Dropping the future
    /// closes the connection, and the request may have been sent.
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
            if !redirect::follow(&mut request, &response, followed).map_err(HttpError::sent)? {
                return Ok(response);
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
        self.connector.locate(url).await?.check(url, address_policy)
    }

    /// Checks a request's address without sending it. Returns the proxy that it would go through.
    pub async fn check_request(&self, request: &HttpRequest) -> Result<Option<Url>> {
        Ok(match self.connector.checked_route(request).await? {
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
        // Requests that are ready together are then written together, and wake their server once.
        tokio::task::yield_now().await;
        loop {
            let pooled = self.pool.take(request);
            let reused = pooled.is_some();
            let mut connection = match pooled {
                Some(connection) => connection,
                // Boxed, so that the usual request does not carry the state of a TLS handshake.
                None => Box::pin(self.connect(request))
                    .await
                    .map_err(HttpError::unsent)?,
            };
            match connection.exchange(request).await {
                Ok(response) => {
                    let (mut head, incoming) = response.into_parts();
                    lower_content_type(&mut head.headers);
                    let body = Body::new(incoming, connection, self.pool.clone());
                    return Ok(HttpResponse {
                        status: head.status,
                        headers: head.headers,
                        body,
                    });
                }
                Err(Failure::Stale) if reused => {}
                Err(Failure::Stale) => {
                    let message = format!(
                        "{} closed the connection at once",
                        text::display_url(&request.url)
                    );
                    return Err(HttpError::unsent(Error::new(Code::Unreachable, message)));
                }
                Err(Failure::Other(failure)) => return Err(failure),
            }
        }
    }

    async fn connect(&self, request: &HttpRequest) -> Result<Box<Connection>> {
        let generation = self.pool.generation();
        let link = self.connector.connect(request).await?;
        Connection::over(link, &request.url, generation).await
    }
}
