//! A retry that has come to one replica, for a call that is parked on another.
//!
//! The call cannot move, so the answer goes to its mailbox, and its holder reports to one that the
//! retry names. Nothing here can start a call, so none runs twice.

use std::time::Duration;

use mcpkeep::internal::{Inbox, Mail, Mailbox};
use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{Error, Json, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::call::{Call, Outcome};
use super::following::outcome_unknown;
use crate::bridge::Draft;

/// A holder that has reported nothing for this long is taken to be gone.
pub(super) const SILENCE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub(super) enum ToHolder {
    Retry(Retry),
    /// The host of the retry with this `reply_to` has hung up.
    Cancel(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Retry {
    pub reply_to: String,
    pub id: Json,
    /// Its `_meta`: capabilities, log level and progress token.
    pub meta: Object,
    pub answer: Option<Json>,
}

/// An empty one says that the holder is alive.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    /// Counts from 0. A report is posted again when the store leaves it in doubt.
    pub number: u64,
    /// The server, and its own name for the tool.
    pub tool: Option<(String, String)>,
    pub notifications: Vec<String>,
    pub outcome: Option<Result<Result<Json, RpcError>>>,
}

/// `None` once the manager has shut down. Cancel-safe.
pub(super) async fn next_letter<T: DeserializeOwned>(inbox: &mut Inbox) -> Option<T> {
    loop {
        if let Mail::Letter(letter) = inbox.next().await?
            && let Ok(letter) = serde_json::from_str(&letter)
        {
            return Some(letter);
        }
    }
}

/// Cancels the call if the retry ends without its outcome.
struct Unanswered(Option<(Mailbox, String)>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some((holder, reply_to)) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move {
                let letter = Json::of(&ToHolder::Cancel(reply_to));
                if let Err(error) = holder.post(letter.as_str()).await {
                    tracing::debug!(%error, "a call on another replica is not cancelled");
                }
            });
        }
    }
}

impl Call<'_> {
    pub(super) async fn forward(&self, parked: &str, answer: Option<Json>) -> Outcome {
        let route = &self.request.route;
        let (holder, reply_to) = (route.agent.mailbox(parked), route.manager().random_id());
        let mut reports = route.agent.mailbox(&reply_to).open();
        let mut unanswered = Unanswered(Some((holder.clone(), reply_to.clone())));
        let retry = Json::of(&ToHolder::Retry(Retry {
            reply_to,
            id: self.request.id.clone(),
            meta: self.request.meta_with_envelope(&self.params),
            answer,
        }));
        holder.post(retry.as_str()).await.map_err(not_passed_on)?;

        let mut expected = 0;
        while let Ok(Some(report)) = timeout(SILENCE, next_letter::<Report>(&mut reports)).await {
            if report.number < expected {
                continue;
            }
            expected = report.number + 1;
            if let (Some(watch), Some((server, tool))) = (&self.watch, &report.tool) {
                watch.goes_to(server, tool);
            }
            for notification in report.notifications {
                self.request.out.send_encoded(notification.into()).await;
            }
            if let Some(outcome) = report.outcome {
                unanswered.0 = None;
                return Ok(outcome?.and_then(Draft::open));
            }
        }
        Err(outcome_unknown())
    }
}

/// The tool has begun, so whatever went wrong must not read as a reason to call it again.
pub(super) fn not_passed_on(cause: Error) -> Error {
    outcome_unknown().context(cause)
}
