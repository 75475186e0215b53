//! Sending one webhook its events, each once the one before it has been accepted.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderValue;
use mcpkeep::text::display_url;
use mcpkeep::{Code, Error, Event, Manager, OsRandom, Random, Result, Timestamp};
use mcpkeep_core::Backoff;
use serde_json::json;
use sha2::Sha256;
use tokio::time::{Instant, sleep, timeout};

use super::{Failure, Webhook};
use crate::hints::for_caller;

const MAX_WAIT: Duration = Duration::from_secs(300);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), MAX_WAIT);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// After a crash, what was delivered since the last save is delivered again.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// Passing over unwanted events is saved less often, since doing it again costs only a read.
const IDLE_SAVE_INTERVAL: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 16 << 10;

pub(super) struct Delivery {
    manager: Manager,
    webhook: Webhook,
    has_lease: Arc<dyn Fn() -> bool + Send + Sync>,
    /// When the progress so far has to be stored, if there is any.
    save_by: Option<Instant>,
    failed_attempts: u32,
}

impl Delivery {
    pub fn new(
        manager: Manager,
        webhook: Webhook,
        has_lease: Arc<dyn Fn() -> bool + Send + Sync>,
    ) -> Self {
        Self {
            manager,
            webhook,
            has_lease,
            save_by: None,
            failed_attempts: 0,
        }
    }

    pub async fn run(mut self) {
        loop {
            let Err(error) = self.deliver_page().await else {
                continue;
            };
            tracing::debug!(webhook = self.webhook.id, %error, "a delivery is tried again");
            let wait = BACKOFF.wait(self.failed_attempts, OsRandom.number());
            self.failed_attempts = self.failed_attempts.saturating_add(1);
            sleep(
                wait.max(error.retry_after().unwrap_or_default())
                    .min(MAX_WAIT),
            )
            .await;
        }
    }

    async fn deliver_page(&mut self) -> Result<()> {
        let until_save = self
            .save_by
            .map(|at| at.saturating_duration_since(Instant::now()));
        let reading =
            (self.manager).next_events(self.webhook.after, until_save.unwrap_or(MAX_WAIT));
        let events = match reading.await {
            Err(error) if error.code() == Code::CursorLost => {
                tracing::warn!(
                    webhook = self.webhook.id,
                    "events may have expired undelivered"
                );
                self.advance(0, Duration::ZERO);
                Vec::new()
            }
            events => events?,
        };
        for event in events {
            let id = event.id;
            if !self.webhook.wants(event.kind) {
                self.advance(id, IDLE_SAVE_INTERVAL);
                continue;
            }
            if let Err(error) = self.send(event).await {
                return self.note_failure(&error).await.and(Err(error));
            }
            (self.webhook.failure, self.failed_attempts) = (None, 0);
            self.advance(id, SAVE_INTERVAL);
            self.save_if_due().await?;
        }
        self.save_if_due().await
    }

    fn advance(&mut self, after: u64, save_within: Duration) {
        let by = Instant::now() + save_within;
        (self.webhook.after, self.save_by) = (after, Some(self.save_by.unwrap_or(by).min(by)));
    }

    async fn note_failure(&mut self, error: &Error) -> Result<()> {
        let now = Timestamp::from_second(self.manager.now().as_second()).unwrap_or_default();
        let since = self.webhook.failure.as_ref().map_or(now, |it| it.since);
        let failure = Some(Failure {
            since,
            message: error.message().to_owned(),
        });
        if failure != self.webhook.failure {
            tracing::warn!(webhook = self.webhook.id, %error, "a webhook's deliveries fail");
            (self.webhook.failure, self.save_by) = (failure, Some(Instant::now()));
        }
        self.save_if_due().await
    }

    async fn save_if_due(&mut self) -> Result<()> {
        if self.save_by.is_none_or(|at| Instant::now() < at) {
            return Ok(());
        }
        let key = Webhook::key(&self.webhook.id);
        let saving = self.manager.db().transact(async |tx| {
            match tx.read::<Webhook>(&key).await?.is_some() && (self.has_lease)() {
                true => tx.put(&key, &self.webhook),
                false => Ok(()),
            }
        });
        saving.await?;
        self.save_by = None;
        Ok(())
    }

    async fn send(&self, event: Event) -> Result<()> {
        let (id, now) = (format!("evt_{}", event.id), self.manager.now().as_second());
        let (kind, at) = (event.kind, format!("{:.0}", event.at));
        let body = json!({"type": kind, "timestamp": at, "data": for_caller(event)}).to_string();
        let signature = sign(self.webhook.key.expose().as_bytes(), &id, now, &body)?;
        let mut request = self.webhook.request(&self.manager);
        for (name, value) in [
            ("content-type", "application/json".to_owned()),
            ("webhook-id", id),
            ("webhook-timestamp", now.to_string()),
            ("webhook-signature", signature),
        ] {
            (request.headers).insert(name, HeaderValue::try_from(value).map_err(internal)?);
        }
        (request.body, request.only_if) = (body.into(), Some(self.has_lease.clone()));
        let (url, sending) = (
            display_url(&request.url),
            self.manager.http().0.send(request),
        );
        let timed_out = |_| Error::new(Code::Timeout, format!("{url} did not answer in time"));
        let response = timeout(REQUEST_TIMEOUT, sending)
            .await
            .map_err(timed_out)??;
        if !response.status.is_success() {
            let message = format!("{url} answered with HTTP {}", response.status.as_u16());
            let wait = response.retry_after(self.manager.now());
            return Err(Error::new(Code::ServerError, message).with_retry_after(wait));
        }
        // Read only so that the connection can be used again.
        let _ = timeout(SAVE_INTERVAL, response.bytes(MAX_REPLY_BYTES)).await;
        Ok(())
    }
}

fn sign(key: &[u8], id: &str, timestamp: i64, body: &str) -> Result<String> {
    let mac = Hmac::<Sha256>::new_from_slice(key).map_err(internal)?;
    let signature = mac
        .chain_update(format!("{id}.{timestamp}.{body}"))
        .finalize();
    Ok(format!(
        "v1,{}",
        BASE64_STANDARD.encode(signature.into_bytes())
    ))
}

fn internal(error: impl ToString) -> Error {
    Error::new(Code::Internal, error.to_string())
}
