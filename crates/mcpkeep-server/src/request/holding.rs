//! Holding a parked call, and carrying it on for a retry that came to another replica.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpkeep::internal::{Inbox, Mailbox};
use mcpkeep::protocol::{Caller, Object, RpcError};
use mcpkeep::{Code, Json, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::call::Call;
use super::forwarding::{Report, Retry, SILENCE, ToHolder, next_letter, not_passed_on};
use super::{Meta, Request};
use crate::bridge::Draft;
use crate::outbox::Outbox;
use crate::route::Route;

/// Several fit into [`SILENCE`], so that one may be late.
const HEARTBEAT: Duration = Duration::from_secs(4);
/// Each report is a write to the store, so notifications are gathered for this long.
const GATHERING: Duration = Duration::from_secs(1);
/// Past this many bytes of them, the call waits as it would for a slow host.
const MAX_GATHERED: usize = 64 << 10;
const AFTER_STORE_FAULT: Duration = Duration::from_millis(500);

type Ending = Result<Result<Json, RpcError>>;

pub(super) struct Holding {
    pub route: Arc<Route>,
    pub id: String,
    pub method: String,
    /// Those of the call. A retry's own cannot differ, but for `_meta`.
    pub params: Object,
    pub tool: Option<(String, String)>,
}

impl Holding {
    /// Ends the call if no retry comes in time. A retry that comes to this replica drops the future.
    pub fn wait(self) -> BoxFuture<'static, ()> {
        let mut inbox = self.route.agent.mailbox(&self.id).open();
        Box::pin(async move {
            let service = self.route.service.clone();
            let waiting = timeout(service.endpoint.input_wait, next_retry(&mut inbox));
            match service.closing.run_until_cancelled(waiting).await {
                Some(Ok(Some(retry))) => drop(service.forwarded.spawn(self.serve(retry, inbox))),
                _ => drop(service.parked.take(&self.id)),
            }
        })
    }

    async fn serve(self, retry: Retry, mut inbox: Inbox) {
        let reply_to = retry.reply_to.clone();
        let reporter = Reporter {
            mailbox: self.route.agent.mailbox(&reply_to),
            tool: self.tool.clone(),
            number: 0,
        };
        let ((out, notifications), (end, ended)) = (Outbox::new(), oneshot::channel());
        let running = async {
            let _ = end.send(self.resume(retry, out).await);
            std::future::pending::<()>().await;
        };
        let cancelled = async {
            while let Some(letter) = next_letter(&mut inbox).await {
                if matches!(letter, ToHolder::Cancel(retry) if retry == reply_to) {
                    return;
                }
            }
        };
        tokio::select! {
            // The call must be taken before anything can end this, or nothing would make it lapse.
            biased;
            () = running => {}
            () = cancelled => {}
            reported = reporter.run(notifications, ended) => if let Err(error) = reported {
                tracing::warn!(%error, "a call's outcome did not reach the replica that waits for it");
            },
        }
    }

    /// The replica that has the retry counts, audits and traces it.
    async fn resume(&self, retry: Retry, out: Outbox) -> Ending {
        let mut params = self.params.clone();
        let envelope = match Meta(retry.meta).take_envelope(&mut params) {
            Ok(envelope) => envelope,
            Err(error) => {
                drop(self.route.service.parked.take(&self.id));
                return Ok(Err(error));
            }
        };
        let caller = Caller::new(envelope.capabilities);
        let call = Call {
            request: &Request::stateless(self.route.clone(), retry.id, envelope, caller, out),
            method: &self.method,
            params,
            continues_with: None,
            watch: None,
        };
        let reply = call.resume(&self.id, retry.answer).await?;
        Ok(reply.map(Draft::finish))
    }
}

async fn next_retry(inbox: &mut Inbox) -> Option<Retry> {
    loop {
        if let ToHolder::Retry(retry) = next_letter(inbox).await? {
            return Some(retry);
        }
    }
}

struct Reporter {
    mailbox: Mailbox,
    tool: Option<(String, String)>,
    number: u64,
}

impl Reporter {
    /// Fails once the other replica must have given up.
    async fn run(
        mut self,
        mut notifications: mpsc::Receiver<Bytes>,
        mut ended: oneshot::Receiver<Ending>,
    ) -> Result<()> {
        let text = |message: Bytes| String::from_utf8_lossy(&message).into_owned();
        loop {
            let (mut report, mut gathered) = (Report::default(), 0);
            let (soonest, mut due) = (Instant::now() + GATHERING, pin!(sleep(HEARTBEAT)));
            let ending = loop {
                tokio::select! {
                    ending = &mut ended => break ending.ok(),
                    Some(message) = notifications.recv(), if gathered < MAX_GATHERED => {
                        gathered += message.len();
                        report.notifications.push(text(message));
                        due.as_mut().reset(soonest);
                    }
                    () = &mut due => break None,
                }
            };
            if ending.is_none() {
                self.send(report).await?;
                continue;
            }
            while let Ok(message) = notifications.try_recv() {
                report.notifications.push(text(message));
            }
            report.outcome = ending;
            return self.send(report).await;
        }
    }

    async fn send(&mut self, mut report: Report) -> Result<()> {
        (report.number, report.tool) = (self.number, self.tool.take());
        self.number += 1;
        let give_up = Instant::now() + SILENCE;
        loop {
            let letter = Json::of(&report);
            match self.mailbox.post(letter.as_str()).await {
                Ok(()) => return Ok(()),
                Err(error) if Instant::now() >= give_up => return Err(error),
                Err(error) if error.code() == Code::MessageTooLarge => {
                    // The notifications go first, and the result only if it is too large alone.
                    if std::mem::take(&mut report.notifications).is_empty() {
                        report.tool = None;
                        report.outcome = Some(Err(not_passed_on(error)));
                    }
                }
                Err(_) => sleep(AFTER_STORE_FAULT).await,
            }
        }
    }
}
