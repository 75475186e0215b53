//! Forwarding a host's answer to the replica that has the suspended call.
//!
//! A stateless host answers a server's request by repeating its own, and any replica may get that
//! retry. The call cannot move, so the answer is sent to its owner, which reports back. Nothing
//! here starts a call, so none runs twice.

use std::time::Duration;

use mcpkeep::protocol::{CallTarget, Object, RpcError};
use mcpkeep::{Error, Json, Result};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::call::{Call, Outcome};
use super::relay::outcome_unknown;
use super::{Request, envelope};
use crate::cluster::Topic;
use crate::compat::EditableResult;
use crate::telemetry::CallRecorder;

/// An owner that has reported nothing for this long is taken to be gone.
pub(super) const REPORT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub(super) enum ToOwner {
    Retry(Retry),
    /// A request about a task that only the owner can reach.
    Task {
        reply_to: String,
        method: String,
        params: Object,
    },
    /// The host of the request with this `reply_to` has hung up.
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

/// What the owner sends back. An empty report is a heartbeat.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    /// Counts from 0. After a store error a report may arrive twice, and the copy is skipped.
    pub number: u64,
    /// The server, and its own name for the tool.
    pub tool: Option<(String, String)>,
    pub approved_by: Option<String>,
    pub notifications: Vec<String>,
    pub outcome: Option<Result<Result<Json, RpcError>>>,
}

/// Cancels the call if the retry ends without its outcome.
struct CancelGuard(Option<(Topic, String)>);

impl Drop for CancelGuard {
    fn drop(&mut self) {
        if let Some((owner, reply_to)) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move {
                if let Err(error) = owner.publish(&ToOwner::Cancel(reply_to)).await {
                    tracing::debug!(%error, "a call on another replica is not cancelled");
                }
            });
        }
    }
}

pub(super) async fn forward(call: &Call<'_>, suspended: &str, answer: Option<Json>) -> Outcome {
    let retry = |reply_to| {
        ToOwner::Retry(Retry {
            reply_to,
            id: call.request.id.clone(),
            meta: envelope::meta_with_envelope(call.request, &call.params),
            answer,
        })
    };
    let asking = ask(
        call.request,
        suspended,
        retry,
        REPORT_TIMEOUT,
        call.recorder.as_ref(),
    );
    asking
        .await
        .map_err(not_passed_on)?
        .unwrap_or_else(|| Err(outcome_unknown()))
}

/// Sends a message to the owner of `topic`, and passes on its reports. `None` if the owner is
/// silent for `wait`.
pub(super) async fn ask(
    request: &Request,
    topic: &str,
    message: impl FnOnce(String) -> ToOwner,
    wait: Duration,
    recorder: Option<&CallRecorder<'_>>,
) -> Result<Option<Outcome>> {
    let route = &request.route;
    let (owner, reply_to) = (route.topic(topic), route.manager().db().random_id());
    let mut reports = route.topic(&reply_to).subscribe();
    let mut guard = CancelGuard(Some((owner.clone(), reply_to.clone())));
    owner.publish(&message(reply_to)).await?;

    let mut expected = 0;
    while let Ok(Some(report)) = timeout(wait, reports.next_published::<Report>()).await {
        if report.number < expected {
            continue;
        }
        expected = report.number + 1;
        if let (Some(recorder), Some((server, tool))) = (recorder, report.tool) {
            let target = recorder.set_target(CallTarget::new(server, tool).into());
            if let Some(by) = report.approved_by {
                target.approved_by.get_or_init(|| by);
            }
        }
        for notification in report.notifications {
            request.out.send_encoded(notification.into()).await;
        }
        if let Some(outcome) = report.outcome {
            guard.0 = None;
            return Ok(Some(
                outcome.map(|reply| reply.and_then(EditableResult::open)),
            ));
        }
    }
    Ok(None)
}

/// The tool has already started, so the error must not suggest that it is safe to call again.
pub(super) fn not_passed_on(cause: Error) -> Error {
    outcome_unknown().context(cause)
}
