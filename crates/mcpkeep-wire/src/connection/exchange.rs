//! One request, as its caller sees it.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpkeep_core::Code;
use tokio::time::Instant;

use super::Connection;
use super::call::Call;
use crate::session::{Inbox, Reply};
use crate::{
    Capabilities, Failure, Item, Json, LogLevel, Notification, Object, RpcError, ServerRequest,
};

/// What to ask of a server.
#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `tools/call`.
    pub method: String,
    /// Passed on as they are, but for the progress token and the protocol's own keys in `_meta`.
    pub params: Object,
    /// How long the server may be silent. Progress extends it up to ten times, or to an hour if
    /// that is longer. It does not run while a question is open.
    pub deadline: Duration,
    /// The tool being called, for its mirrored headers.
    pub tool: Option<Item>,
    /// What the caller can answer, if not what the connection was opened with.
    pub capabilities: Option<Capabilities>,
    /// The same for all requests of one caller. It decides who gets a message that names no call.
    pub caller: u64,
    /// The least severe log messages to pass on. With `None`, none are.
    pub log_level: Option<LogLevel>,
    /// Whether an `input_required` result is the reply, instead of a series of questions.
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

/// What comes of a request.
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
    stage: Stage,
    /// Since when the caller has been busy with a step.
    away_since: Option<Instant>,
}

enum Stage {
    Running(BoxFuture<'static, Result<Reply, Failure>>),
    Done(Result<Reply, Failure>),
    Told,
}

impl Exchange {
    pub(super) fn new(connection: Connection, request: Request) -> Self {
        let inbox = Inbox::new(&request);
        let call = Call::of_caller(request, inbox.clone());
        Self {
            inbox,
            stage: Stage::Running(Box::pin(async move { call.run(&connection.0).await })),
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
        if let Stage::Running(call) = &mut self.stage
            && let Poll::Ready(outcome) = call.as_mut().poll(context)
        {
            self.stage = Stage::Done(outcome);
        }
        if let Some(step) = self.inbox.pop(context.waker()) {
            self.away_since = Some(Instant::now());
            return Poll::Ready(Ok(step));
        }
        if matches!(self.stage, Stage::Running(_)) {
            return Poll::Pending;
        }
        Poll::Ready(match mem::replace(&mut self.stage, Stage::Told) {
            Stage::Done(outcome) => outcome.map(Step::Reply),
            _ => Err(Failure {
                refused: false,
                ..Failure::new(Code::Internal, "the exchange is already over")
            }),
        })
    }

    /// Waits for the reply, skipping notifications and refusing questions.
    pub async fn reply(mut self) -> Result<Result<Json, RpcError>, Failure> {
        loop {
            if let Step::Reply(reply) = self.next().await? {
                return Ok(reply);
            }
        }
    }
}
