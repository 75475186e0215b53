//! The replica that owns a suspended call: it resumes the call for a retry that another replica
//! forwards, and reports back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpkeep::hint::Worded;
use mcpkeep::protocol::{CallTarget, Caller, ModelReader, Object, RpcError};
use mcpkeep::{Code, Json, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::call::{Call, Outcome};
use super::forwarding::{REPORT_TIMEOUT, Report, Retry, ToOwner, not_passed_on};
use super::{Meta, Request, relay};
use crate::cluster::{Subscriber, Topic};
use crate::compat::EditableResult;
use crate::mcp::outbox::Outbox;
use crate::mcp::route::Route;
use crate::telemetry::Origin;

/// Several fit into [`REPORT_TIMEOUT`], so one may be late.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(4);
/// Each report is a write to the store, so notifications are batched for this long.
const BATCH_DELAY: Duration = Duration::from_secs(1);
/// Past this many bytes of notifications, the call waits as it would for a slow host.
const MAX_BATCH_BYTES: usize = 64 << 10;
const STORE_RETRY_DELAY: Duration = Duration::from_millis(500);

type CallResult = Result<Result<Json, RpcError>>;

pub(super) struct CallOwner {
    pub route: Arc<Route>,
    pub id: String,
    pub method: String,
    /// The call's parameters. A retry can differ from them only in `_meta`.
    pub params: Object,
    pub tool: Option<Arc<CallTarget>>,
}

impl CallOwner {
    /// Waits for a forwarded retry, and cancels the call if none comes in time. A retry that comes
    /// to this replica drops the future.
    pub fn wait(self) -> BoxFuture<'static, ()> {
        let mut subscriber = self.route.topic(&self.id).subscribe();
        Box::pin(async move {
            let service = self.route.service.clone();
            let waiting = timeout(service.config.input_wait, next_retry(&mut subscriber));
            match service.closing.run_until_cancelled(waiting).await {
                Some(Ok(Some(retry))) => drop(service.tasks.spawn(self.serve(retry, subscriber))),
                _ => drop(service.suspended.take(&self.id)),
            }
        })
    }

    async fn serve(self, retry: Retry, mut subscriber: Subscriber) {
        let reply_to = retry.reply_to.clone();
        let (out, notifications) = Outbox::new(self.route.budget());
        let running = self.resume(retry, out);
        let cancelled = async {
            while let Some(message) = subscriber.next_published().await {
                if matches!(message, ToOwner::Cancel(retry) if retry == reply_to) {
                    return;
                }
            }
        };
        tokio::select! {
            // The call is polled first, to take it from the table. Nothing else would remove it.
            biased;
            () = report(&self.route, &reply_to, self.tool.clone(), running, notifications) => {}
            () = cancelled => {}
        }
    }

    /// Records no telemetry, since the replica that got the retry does.
    async fn resume(&self, retry: Retry, out: Outbox) -> Outcome {
        let mut params = self.params.clone();
        let envelope = match Meta(retry.meta).take_envelope(&self.route, &mut params) {
            Ok(envelope) => envelope,
            Err(error) => {
                drop(self.route.service.suspended.take(&self.id));
                return Ok(Err(error));
            }
        };
        let caller = Caller::new(envelope.capabilities.clone());
        let (route, origin) = (self.route.clone(), Origin::default());
        let call = Call {
            request: &Request::stateless(route, retry.id, envelope, caller, out, origin),
            method: &self.method,
            params,
            continues_with: None,
            recorder: None,
        };
        relay::resume(&call, &self.id, retry.answer).await
    }
}

/// Runs a forwarded request, and sends its notifications and its outcome to the topic `reply_to`.
pub(super) async fn report(
    route: &Route,
    reply_to: &str,
    tool: Option<Arc<CallTarget>>,
    work: impl Future<Output = Outcome>,
    notifications: mpsc::Receiver<Bytes>,
) {
    let reporter = Reporter {
        topic: route.topic(reply_to),
        tool,
        number: 0,
    };
    let (end, ended) = oneshot::channel();
    let running = async {
        // Only the text of a hint reaches the other replica, so it is worded here.
        let outcome = work
            .await
            .map_err(|error| route.word_hint(error).worded(&ModelReader));
        let _ = end.send(outcome.map(|reply| reply.map(EditableResult::finish)));
        std::future::pending::<()>().await;
    };
    tokio::select! {
        biased;
        () = running => {}
        reported = reporter.run(notifications, ended) => if let Err(error) = reported {
            tracing::warn!(%error, "a call's outcome did not reach the replica that waits for it");
        },
    }
}

async fn next_retry(subscriber: &mut Subscriber) -> Option<Retry> {
    loop {
        if let ToOwner::Retry(retry) = subscriber.next_published().await? {
            return Some(retry);
        }
    }
}

struct Reporter {
    topic: Topic,
    tool: Option<Arc<CallTarget>>,
    number: u64,
}

impl Reporter {
    /// Sends reports until the call ends. Fails once the other replica must have timed out.
    async fn run(
        mut self,
        mut notifications: mpsc::Receiver<Bytes>,
        mut ended: oneshot::Receiver<CallResult>,
    ) -> Result<()> {
        let text = |message: Bytes| String::from_utf8_lossy(&message).into_owned();
        loop {
            let (mut report, mut batched) = (Report::default(), 0);
            let (soonest, mut due) = (Instant::now() + BATCH_DELAY, pin!(sleep(HEARTBEAT)));
            let ending = loop {
                tokio::select! {
                    ending = &mut ended => break ending.ok(),
                    Some(message) = notifications.recv(), if batched < MAX_BATCH_BYTES => {
                        batched += message.len();
                        report.notifications.push(text(message));
                        due.as_mut().reset(soonest);
                    }
                    () = &mut due => break None,
                }
            };
            if ending.is_some() {
                let rest = std::iter::from_fn(|| notifications.try_recv().ok());
                report.notifications.extend(rest.map(text));
                report.outcome = ending;
                return self.send(report).await;
            }
            self.send(report).await?;
        }
    }

    async fn send(&mut self, mut report: Report) -> Result<()> {
        report.number = self.number;
        if let Some(target) = &self.tool {
            report.tool = Some((target.server.clone(), target.tool.clone()));
            report.approved_by = target.approved_by.get().cloned();
        }
        self.number += 1;
        let give_up = Instant::now() + REPORT_TIMEOUT;
        loop {
            match self.topic.publish(&report).await {
                Ok(()) => return Ok(()),
                Err(error) if Instant::now() >= give_up => return Err(error),
                Err(error) if error.code() == Code::MessageTooLarge => {
                    // Drop the notifications first, and the result only if it is too large by
                    // itself.
                    if std::mem::take(&mut report.notifications).is_empty() {
                        report.tool = None;
                        report.outcome = Some(Err(not_passed_on(error)));
                    }
                }
                Err(_) => sleep(STORE_RETRY_DELAY).await,
            }
        }
    }
}
