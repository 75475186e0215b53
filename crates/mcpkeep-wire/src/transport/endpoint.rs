//! One server's URL and credentials, and what its HTTP statuses mean.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use mcpkeep_core::{Code, Error, Secret, sensitive, text};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::time::timeout;
use url::Url;

use super::{Delivery, Fault};
use crate::http::{
    AddressPolicy, Challenge, ClientCertificate, CookieJar, HttpRequest, HttpResponse,
};
use crate::{Failure, Message, TokenSource, Wire};

const ERROR_BODY_BYTES: usize = 1 << 20;
/// The most token renewals for one request. After the first, the token source decides.
const MAX_RENEWALS: usize = 3;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// What to do about a 401.
#[derive(Clone)]
pub(crate) enum On401 {
    /// Get another token and repeat the request once.
    Refresh,
    /// The same, but report one with no challenge: it may be about the MCP session.
    RefreshIfChallenged,
    /// Report it.
    Report,
    /// This token has already had its 401, which turned out not to be about the MCP session.
    AlreadyRejected(Option<Arc<Secret>>),
}

pub(crate) struct Endpoint {
    wire: Wire,
    pub url: Url,
    url_has_credential: bool,
    address_policy: AddressPolicy,
    client_certificate: Option<ClientCertificate>,
    /// A new sign-in makes a new endpoint, so it gets none of the cookies of the one before.
    cookies: CookieJar,
    headers: Mutex<Arc<HeaderMap>>,
    tokens: Option<Arc<dyn TokenSource>>,
    latest_token: Mutex<Option<Arc<Secret>>>,
}

impl Endpoint {
    pub fn new(
        wire: &Wire,
        url: Url,
        address_policy: AddressPolicy,
        client_certificate: Option<ClientCertificate>,
        headers: HeaderMap,
        tokens: Option<Arc<dyn TokenSource>>,
    ) -> Self {
        Self {
            wire: wire.clone(),
            url_has_credential: sensitive::url_has_credential(url.as_str()),
            url,
            address_policy,
            client_certificate,
            cookies: CookieJar::default(),
            headers: Mutex::new(Arc::new(headers)),
            tokens,
            latest_token: Mutex::default(),
        }
    }

    pub fn set_headers(&self, headers: HeaderMap) {
        *self.headers.lock() = Arc::new(headers);
    }

    /// A request with the configured headers. `url` must be on the server's own origin.
    pub fn request(&self, method: Method, url: &Url) -> HttpRequest {
        let mut request = HttpRequest::new(method, url.clone(), self.address_policy.clone());
        let configured = self.headers.lock().clone();
        request.budget = Some(self.wire.budget.clone());
        request.cookies = Some(self.cookies.clone());
        request.client_certificate = self.client_certificate.clone();
        request.has_credentials = self.url_has_credential || !configured.is_empty();
        request.headers = HeaderMap::with_capacity(configured.len() + 8);
        for (name, value) in configured.iter() {
            request.headers.append(name, value.clone());
        }
        request
    }

    pub fn post(&self, url: &Url, message: Bytes) -> HttpRequest {
        let mut request = self.request(Method::POST, url);
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        request.headers.insert(ACCEPT, accepted);
        let json = HeaderValue::from_static("application/json");
        request.headers.insert(CONTENT_TYPE, json);
        request.body = message;
        request
    }

    pub fn get_events(&self) -> HttpRequest {
        let mut request = self.request(Method::GET, &self.url);
        let accepted = HeaderValue::from_static("text/event-stream");
        request.headers.insert(ACCEPT, accepted);
        request
    }

    /// Sends it with a token. Only a 2xx comes back as a response.
    pub async fn send(
        &self,
        request: &mut HttpRequest,
        on_401: On401,
        delivery: &Delivery,
    ) -> Result<HttpResponse, Fault> {
        let Some(tokens) = &self.tokens else {
            return self.attempt(request, None, delivery).await;
        };
        let rejected = match on_401 {
            On401::AlreadyRejected(token) => Fault {
                token,
                ..Fault::answered(401, status_failure(Code::SignInRequired, 401, ""))
            },
            _ => {
                let token = tokens.token().await?;
                let fault = match self.attempt(request, token, delivery).await {
                    Err(fault) if fault.status == Some(401) => fault,
                    outcome => return outcome,
                };
                match on_401 {
                    On401::Report => return Err(fault),
                    On401::RefreshIfChallenged if fault.is_bare_401() => return Err(fault),
                    _ => fault,
                }
            }
        };
        Box::pin(self.repeat(request, &**tokens, rejected, delivery)).await
    }

    /// Sends with the token last used and never refreshes, since the token source may be gone.
    pub async fn send_with_last_token(
        &self,
        mut request: HttpRequest,
    ) -> Result<HttpResponse, Fault> {
        let token = self.latest_token.lock().clone();
        self.attempt(&mut request, token, &Delivery::default())
            .await
    }

    async fn repeat(
        &self,
        request: &mut HttpRequest,
        tokens: &dyn TokenSource,
        mut rejected: Fault,
        delivery: &Delivery,
    ) -> Result<HttpResponse, Fault> {
        for _ in 0..MAX_RENEWALS {
            let mut failure = *rejected.failure;
            let renewed = tokens.rejected(rejected.token.as_deref(), failure.challenge.as_ref());
            // These faults carry no status: the MCP session is not in question.
            let token = match renewed.await {
                Ok(Some(token)) => token,
                Ok(None) => return Err(failure.into()),
                Err(error) => {
                    failure.error = error;
                    return Err(failure.into());
                }
            };
            let attempt = self.attempt(request, Some(token.clone()), delivery);
            rejected = match attempt.await {
                Err(fault) if fault.status == Some(401) => fault,
                outcome => return outcome,
            };
            if !tokens.is_worth_replacing(&token).await {
                break;
            }
        }
        let error = rejected.failure.error.with_code(Code::NewTokenRejected);
        rejected.failure.error = error.context("a new token was rejected");
        Err(rejected)
    }

    async fn attempt(
        &self,
        request: &mut HttpRequest,
        token: Option<Arc<Secret>>,
        delivery: &Delivery,
    ) -> Result<HttpResponse, Fault> {
        if let Some(token) = &token {
            match self.tokens.as_ref().and_then(|it| it.headers_for(token)) {
                Some(headers) => request.headers.extend(headers?),
                None => drop(request.headers.insert(AUTHORIZATION, bearer(token)?)),
            }
            request.has_credentials = true;
            *self.latest_token.lock() = Some(token.clone());
        }
        let (configured, gate) = (self.headers.lock().clone(), delivery.clone());
        request.only_if = Some(Arc::new(move || gate.begin()));
        let mut response = match self.wire.http.send_borrowed(request).await {
            Ok(response) if response.status.is_success() => return Ok(response),
            Ok(response) => response,
            Err(failed) => {
                if !failed.sent {
                    delivery.refuse();
                }
                return Err(failed.error.into());
            }
        };
        if response.demands_token() {
            response.status = StatusCode::UNAUTHORIZED;
        }
        // A 4xx means that the request did not run, except these, which abandon work already begun.
        if response.status.is_client_error() && !matches!(response.status.as_u16(), 408 | 424 | 499)
        {
            delivery.refuse();
        }
        let secrets = self.secrets(&configured, token.as_deref());
        let fault = Box::pin(self.explain(response, &secrets)).await;
        Err(Fault { token, ..fault })
    }

    async fn explain(&self, response: HttpResponse, secrets: &[Secret]) -> Fault {
        let secrets: Vec<_> = secrets.iter().map(Secret::expose).collect();
        let hide = |words: &str| text::redact(words, secrets.iter().copied());
        let status = response.status.as_u16();
        let retry_after = response.retry_after(self.wire.clock.now());
        let challenge = response.challenge().filter(|_| matches!(status, 401 | 403));
        let challenge = challenge.map(|challenge| Challenge {
            error_description: challenge.error_description.as_deref().map(hide),
            ..challenge
        });
        let body = if response.media_type() == Some("application/json") {
            let body = response.bytes_within(ERROR_BODY_BYTES, &self.wire.budget);
            let body = timeout(ERROR_BODY_TIMEOUT, body).await;
            let body = body.ok().and_then(Result::ok).unwrap_or_default();
            hide(&String::from_utf8_lossy(&body))
        } else {
            response.excerpt(&secrets).await
        };
        let (names_request, rpc) = match Message::parse(body.clone()) {
            Ok(Message::Response { id, result }) => {
                (id.is_some_and(|id| id.is_number()), result.err())
            }
            _ => (false, None),
        };
        let problem = challenge.as_ref().and_then(|asked| asked.error.as_deref());
        let code = match status {
            401 if self.tokens.is_none() => Code::CredentialRejected,
            403 if problem == Some("insufficient_scope") => Code::InsufficientScope,
            402 | 451 => Code::Forbidden,
            _ => Code::for_status(status),
        };
        // Escapes in the JSON may have kept a secret from being found in the body.
        let rpc = rpc.map(|mut rpc| {
            rpc.message = hide(&rpc.message);
            rpc
        });
        let words = rpc.as_ref().map_or(&body, |rpc| &rpc.message);
        let described = challenge
            .as_ref()
            .and_then(|asked| asked.error_description.as_ref());
        let words = described
            .filter(|_| words.trim().is_empty())
            .unwrap_or(words);
        let mut failure = status_failure(code, status, words);
        if status == 413 {
            let hint = "the request is over the server's own limit: send less at a time";
            failure.error = failure.error.with_hint(hint);
        }
        failure.error = failure.error.with_retry_after(retry_after);
        failure.challenge = challenge;
        Fault {
            rpc,
            names_request,
            ..Fault::answered(status, failure)
        }
    }

    /// Everything that we may have sent, and the server may echo.
    pub fn latest_secrets(&self) -> Vec<Secret> {
        let configured = self.headers.lock().clone();
        let token = self.latest_token.lock().clone();
        self.secrets(&configured, token.as_deref())
    }

    fn secrets(&self, configured: &HeaderMap, token: Option<&Secret>) -> Vec<Secret> {
        let mut secrets: Vec<Secret> = token.cloned().into_iter().collect();
        // One pasted token may hold the values of several headers.
        let parts = token.into_iter().flat_map(|it| it.expose().split(','));
        secrets.extend(parts.map(Secret::from));
        for value in configured.values() {
            let value = String::from_utf8_lossy(value.as_bytes());
            let without_scheme = value.split_once(' ').map(|(_, rest)| rest);
            secrets.extend(without_scheme.map(Secret::from));
            secrets.push(Secret::from(&*value));
            secrets.extend(basic_password(&value));
        }
        for part in sensitive::in_url(self.url.as_str()) {
            let decoded = percent_decode_str(part).decode_utf8_lossy();
            secrets.extend([part, &decoded].map(Secret::from));
        }
        secrets.extend(self.url.query_pairs().map(|(_, value)| (*value).into()));
        secrets.extend(self.cookies.values());
        secrets
    }
}

/// The password in a `Basic` header, which a server may echo after decoding it.
fn basic_password(header: &str) -> Option<Secret> {
    let (scheme, encoded) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("basic").then_some(())?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    // Some services take an API key as the user, with no password.
    Some(pair.trim_end_matches(':').splitn(2, ':').last()?.into())
}

fn bearer(token: &Secret) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(["Bearer ", token.expose()].concat()).map_err(|_| {
        let message = "the token has characters that a header cannot carry";
        Error::new(Code::TokenRejected, message)
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn status_failure(code: Code, status: u16, words: &str) -> Failure {
    let words = text::excerpt(words, 300);
    let colon = if words.is_empty() { "" } else { ": " };
    let message = format!("the server answered HTTP {status}{colon}{words}");
    Failure::new(code, message)
}
