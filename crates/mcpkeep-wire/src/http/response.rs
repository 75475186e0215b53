//! A response whose head has arrived.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use jiff::fmt::rfc2822::DateTimeParser;
use mcpkeep_core::{Result, Timestamp, text, until};

use super::{Body, Challenge};
use crate::failure::too_large;
use crate::{Budget, Resource};

static DATES: DateTimeParser = DateTimeParser::new().relaxed_weekday(true);
const EXCERPT_CHARS: usize = 300;
const EXCERPT_BYTES: usize = 16 * 1024;
const EXCERPT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// The status and headers, and a body that is still to be read.
#[derive(derive_more::Debug)]
// Headers are left out: they may hold cookies or a session id.
#[debug("HTTP {status}")]
pub struct HttpResponse {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Body,
}

impl HttpResponse {
    /// `Content-Type` without its parameters, in lowercase.
    pub fn media_type(&self) -> Option<&str> {
        let value = self.headers.get(CONTENT_TYPE)?.to_str().ok()?;
        value
            .split(';')
            .next()
            .map(str::trim)
            .filter(|kind| !kind.is_empty())
    }

    /// How long `Retry-After` asks us to wait, up to a day.
    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        let value = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        let wait = match value.parse::<f64>() {
            Ok(seconds) if seconds >= 0.0 => {
                Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
            }
            _ => until(now, DATES.parse_timestamp(value).ok()?),
        };
        Some(wait.min(MAX_RETRY_AFTER))
    }

    /// The OAuth challenge of `WWW-Authenticate`.
    pub fn challenge(&self) -> Option<Challenge> {
        Challenge::from_headers(&self.headers)
    }

    /// Whether it means 401 under another status. An access gateway redirects to its login page
    /// and adds a challenge, and some servers answer a bad token with 400 or 403.
    pub(crate) fn demands_token(&self) -> bool {
        let is_invalid = |challenge: Challenge| challenge.error.as_deref() == Some("invalid_token");
        match self.status.as_u16() {
            300..=399 => self.challenge().is_some(),
            400 | 403 => self.challenge().is_some_and(is_invalid),
            _ => false,
        }
    }

    /// The whole body. Reading stops as soon as it is known to be longer than `limit` bytes.
    pub async fn bytes(self, limit: usize) -> Result<Bytes> {
        self.bytes_within(limit, &Budget::default()).await
    }

    /// As [`HttpResponse::bytes`], counted against `budget`.
    pub async fn bytes_within(self, limit: usize, budget: &Budget) -> Result<Bytes> {
        let body = budget.collect(Resource::Replies, self.body, limit).await?;
        body.ok_or_else(|| too_large("the reply", limit))
    }

    /// The start of the body as one line that is safe to show, with `secrets` hidden. It takes two
    /// seconds at most.
    pub async fn excerpt(mut self, secrets: &[&str]) -> String {
        let mut start = Vec::new();
        let read = async {
            while start.len() < EXCERPT_BYTES {
                match self.chunk().await {
                    Ok(Some(chunk)) => start.extend_from_slice(&chunk),
                    Ok(None) => return true,
                    Err(_) => break,
                }
            }
            false
        };
        let whole = tokio::time::timeout(EXCERPT_TIMEOUT, read).await == Ok(true);
        let mut shown = text::redact(&String::from_utf8_lossy(&start), secrets.iter().copied());
        if !whole {
            let half_secret = secrets
                .iter()
                .map(|secret| started_at_end(&shown, secret))
                .max();
            shown.truncate(shown.len() - half_secret.unwrap_or(0));
        }
        text::excerpt(&shown, EXCERPT_CHARS)
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let frame = self.body.frame().await.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

/// Media types ignore case, so they are lowered once here and compared plainly everywhere else.
pub(super) fn lower_content_type(headers: &mut HeaderMap) {
    let Some(value) = headers.get_mut(CONTENT_TYPE) else {
        return;
    };
    let mut kind = value.as_bytes().iter().take_while(|&&byte| byte != b';');
    if kind.any(u8::is_ascii_uppercase)
        && let Ok(lowered) = value.as_bytes().to_ascii_lowercase().try_into()
    {
        *value = lowered;
    }
}

/// The length of the longest start of `secret` that `text` ends with.
fn started_at_end(text: &str, secret: &str) -> usize {
    let ends_with = |&end: &usize| secret.get(..end).is_some_and(|start| text.ends_with(start));
    (1..secret.len()).rev().find(ends_with).unwrap_or(0)
}
