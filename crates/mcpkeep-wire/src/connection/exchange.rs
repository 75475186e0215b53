//! One request, as its caller sees it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, FusedFuture, MaybeDone};
use mcpkeep_core::Code;
use tokio::time::Instant;

use super::Connection;
use super::call::Call;
use crate::session::{Inbox, Reply};
use crate::{
    Capabilities, Failure, Item, Json, LogLevel, Notification, Object, RpcError, ServerRequest,
    pin_in_place,
};

/// What to ask of a server. If it runs only as a task and the caller takes none, the reply is that
/// task's result.
#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `tools/call`.
    pub method: String,
    /// Passed on as they are, but for the progress token and the protocol's own keys in `_meta`.
    pub params: Object,
    /// How long the server may be silent. Progress extends it up to ten times, or to an hour if
    /// that is longer. It is paused while the server waits for an answer to a request of its own.
    pub deadline: Duration,
    /// The tool being called, for its mirrored headers.
    pub tool: Option<Arc<Item>>,
    /// The caller's capabilities and era, if not what the connection was opened with.
    pub capabilities: Option<Capabilities>,
    /// Identifies the caller. A server's message that names no call is passed on only if all calls
    /// in flight have the same caller.
    pub caller: u64,
    /// The least severe log messages to pass on. With `None`, none are.
    pub log_level: Option<LogLevel>,
    /// Whether to return an `input_required` result as the reply, instead of as server requests.
    pub return_input_required: bool,
}

impl Request {
    /// A request of caller 0, with the connection's capabilities and no log messages.
    pub fn new(method: impl Into<String>, params: Object, deadline: Duration) -> Self {
        Self {
            method: method.into(),
            params,
            deadline,
            tool: None,
            capabilities: None,
            caller: 0,
            log_level: None,
            return_input_required: false,
        }
    }
}

/// One thing that an [`Exchange`] yields.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// Progress or a log message. The oldest are dropped if many pile up on a shared channel.
    Notification(Notification),
    /// The server needs an answer before it goes on.
    Request(ServerRequest),
    /// The last step.
    Reply(Result<Json, RpcError>),
}

/// A request under way. It is sent at the first [`Exchange::next`], and advances only while that is
/// awaited. Dropping it before the reply cancels the request upstream.
#[must_use = "nothing is sent until `next` is awaited"]
pub struct Exchange {
    inbox: Arc<Inbox>,
    call: MaybeDone<BoxFuture<'static, Result<Reply, Failure>>>,
    /// When the last step was returned. The time until the next poll does not count as silence.
    away_since: Option<Instant>,
}

impl Exchange {
    pub(super) fn new(connection: Connection, request: Request) -> Self {
        let inbox = Inbox::new(&request);
        let mut call = Call::new(request, Some(inbox.clone()));
        let running = pin_in_place(|| async move { call.run(&connection.0).await });
        Self {
            inbox,
            call: MaybeDone::Future(running),
            away_since: None,
        }
    }

    /// The next step. Cancel-safe. A reply or a failure is the end.
    pub async fn next(&mut self) -> Result<Step, Failure> {
        if let Some(left) = self.away_since.take() {
            self.inbox.resume(left);
        }
        poll_fn(|context| self.poll_next(context)).await
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Step, Failure>> {
        let is_done =
            self.call.is_terminated() || Pin::new(&mut self.call).poll(context).is_ready();
        if let Some(step) = self.inbox.pop(context.waker()) {
            self.away_since = Some(Instant::now());
            return Poll::Ready(Ok(step));
        }
        if !is_done {
            return Poll::Pending;
        }
        Poll::Ready(match Pin::new(&mut self.call).take_output() {
            Some(outcome) => outcome.map(Step::Reply),
            None => Err(Failure {
                refused: false,
                ..Failure::new(Code::Internal, "the exchange is already over")
            }),
        })
    }

    /// Waits for the reply, skipping notifications and refusing the server's requests.
    pub async fn reply(mut self) -> Result<Result<Json, RpcError>, Failure> {
        loop {
            if let Step::Reply(reply) = self.next().await? {
                return Ok(reply);
            }
        }
    }
}
