//! Sending an OAuth request, with a time-out, a size limit and one error code for outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use mcpkeep_core::{Class, Clock, Code, Error, Random, Secret, text};
use mcpkeep_wire::http::{HttpClient, HttpError, HttpRequest, HttpResponse};
use url::Url;

use crate::Provider;

const TIMEOUT: Duration = Duration::from_secs(30);
const REPLY_LIMIT: usize = 1 << 20;

/// The HTTP client, clock and randomness that OAuth requests use.
#[derive(Debug, Clone)]
pub struct Context {
    /// The same client that MCP requests use.
    pub http: HttpClient,
    /// Turns lifetimes into instants.
    pub clock: Arc<dyn Clock>,
    /// The source of states, verifiers and JWT ids.
    pub random: Arc<dyn Random>,
}

/// A whole reply. It has no `Debug`, since the body may hold tokens.
pub(crate) struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Context {
    /// Sends a request and reads its reply.
    ///
    /// Every temporary failure, a 5xx or 429 included, is [`Code::IssuerUnavailable`].
    pub(crate) async fn ask(&self, mut request: HttpRequest) -> Result<Reply, HttpError> {
        request
            .headers
            .insert(ACCEPT, HeaderValue::from_static("application/json"));
        let url = text::display_url(&request.url);

        // `only_if` runs just before the first write, so it shows whether a timed-out request left.
        let written = Arc::new(AtomicBool::new(false));
        let (mark, only_if) = (written.clone(), request.only_if.take());
        request.only_if = Some(Arc::new(move || {
            let wanted = only_if.as_ref().is_none_or(|wanted| wanted());
            mark.fetch_or(wanted, Ordering::Relaxed);
            wanted
        }));

        let exchange = async {
            let response = self.http.send(request).await?;
            tracing::debug!(%url, status = response.status.as_u16(), "an OAuth request was answered");
            self.read(response).await.map_err(|error| HttpError {
                error: error.context(&url),
                sent: true,
            })
        };
        let outcome = tokio::time::timeout(TIMEOUT, exchange)
            .await
            .unwrap_or_else(|_| {
                let message = format!("{url} did not answer in {} s", TIMEOUT.as_secs());
                Err(HttpError {
                    error: Error::new(Code::Timeout, message),
                    sent: written.load(Ordering::Relaxed),
                })
            });
        outcome.map_err(|HttpError { error, sent }| HttpError {
            error: outage_if_transient(error),
            sent,
        })
    }

    async fn read(&self, response: HttpResponse) -> Result<Reply, Error> {
        let status = response.status;
        // 501 is how some servers say that they have no such route.
        if matches!(status.as_u16(), 408 | 425 | 429 | 500 | 502..) {
            let error = Error::new(Code::IssuerUnavailable, format!("HTTP {status}"));
            return Err(error.with_retry_after(response.retry_after(self.clock.now())));
        }
        Ok(Reply {
            status,
            body: response.bytes(REPLY_LIMIT).await?,
        })
    }

    /// 256 bits, as 43 characters that need no escaping.
    pub(crate) fn random_secret(&self) -> Secret {
        let mut bytes = [0; 32];
        self.random.fill(&mut bytes);
        BASE64_URL_SAFE_NO_PAD.encode(bytes).into()
    }
}

/// A POST to one of the provider's endpoints.
pub(crate) fn post(
    endpoint: &Url,
    provider: &Provider,
    content_type: &'static str,
    body: String,
) -> HttpRequest {
    let mut request = provider.request(Method::POST, endpoint.clone());
    request
        .headers
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    request.body = body.into();
    request
}

pub(crate) fn outage_if_transient(error: Error) -> Error {
    if error.class() == Class::Transient {
        error.with_code(Code::IssuerUnavailable)
    } else {
        error
    }
}
