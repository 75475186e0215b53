//! Rules by which a test takes over matching requests.

use std::sync::Arc;

use serde_json::Value;

use super::{Answer, Message, Reply, Request};
use crate::rules::{Intercept, Rules, Selector, limit_methods};

pub(super) enum Action {
    Answer(Box<dyn Fn(&Request) -> Answer + Send + Sync>),
    Hold,
    HoldReply,
    DropReply,
    ReplaceReply(Reply),
}

pub(super) type RequestRules = Rules<Request, Arc<Action>>;

impl RequestRules {
    /// Answers by the oldest rule that matches, calling `process` if and when that rule says.
    pub async fn apply(&self, request: &Request, process: impl FnOnce() -> Answer) -> Answer {
        let Some((action, handle)) = self.claim(request) else {
            return process();
        };
        let answer = match &*action {
            Action::Hold => {
                handle.hit();
                handle.released().await;
                return process();
            }
            Action::HoldReply => {
                let answer = process().finished().await;
                handle.hit();
                handle.released().await;
                return answer;
            }
            Action::Answer(answer) => answer(request),
            Action::DropReply => match process().finished().await {
                Answer::Messages(feed) => Answer::Lost(feed),
                _ => Answer::HangUp,
            },
            Action::ReplaceReply(reply) => {
                process().finished().await;
                reply.clone().into()
            }
        };
        handle.hit();
        answer
    }
}

/// Builds a rule. It applies to every match unless limited, and starts when given an action.
#[must_use = "a rule does nothing until it is given an action"]
pub struct InterceptBuilder<'a> {
    pub(super) rules: &'a RequestRules,
    pub(super) selector: Selector<Request>,
}

impl InterceptBuilder<'_> {
    limit_methods!();

    /// Sends `reply`; the request is not processed.
    pub fn reply(self, reply: Reply) -> Intercept {
        self.reply_with(move |_| reply.clone())
    }

    /// Sends what `reply` makes; the request is not processed.
    pub fn reply_with(
        self,
        reply: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Intercept {
        self.answer(move |request| reply(request).into())
    }

    /// Sends a JSON-RPC result under the request's id, framed as its transport demands.
    pub fn result(self, result: Value) -> Intercept {
        self.result_with(move |_| result.clone())
    }

    /// [`result`](Self::result), computed from the request.
    pub fn result_with(
        self,
        result: impl Fn(&Request) -> Value + Send + Sync + 'static,
    ) -> Intercept {
        self.answer(move |request| Message::result(request, &result(request).to_string()).into())
    }

    /// Sends a JSON-RPC error under the request's id, with HTTP status 200.
    pub fn error(self, code: i64, message: &str) -> Intercept {
        self.error_with(200, code, message, Value::Null)
    }

    /// [`error`](Self::error) with an HTTP status and `data`.
    pub fn error_with(self, status: u16, code: i64, message: &str, data: Value) -> Intercept {
        let message = message.to_owned();
        self.answer(move |request| {
            Message::error(request, status, code, &message, data.clone()).into()
        })
    }

    /// Reads the request, and breaks the connection without processing it.
    pub fn drop_connection(self) -> Intercept {
        self.answer(|_| Answer::HangUp)
    }

    /// Stalls before processing, until released. It is then processed even if the client has left.
    pub fn hold(self) -> Intercept {
        self.install(Action::Hold)
    }

    /// Processes the request, and keeps the reply back until released.
    pub fn hold_reply(self) -> Intercept {
        self.install(Action::HoldReply)
    }

    /// Processes the request, and breaks the connection that would carry the reply.
    ///
    /// A resumable server first sends an event id, by which the reply can still be fetched.
    pub fn drop_reply(self) -> Intercept {
        self.install(Action::DropReply)
    }

    /// Processes the request, and sends `reply` instead, as a failing gateway would.
    pub fn replace_reply(self, reply: Reply) -> Intercept {
        self.install(Action::ReplaceReply(reply))
    }

    fn answer(self, answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Intercept {
        self.install(Action::Answer(Box::new(answer)))
    }

    fn install(self, action: Action) -> Intercept {
        self.rules.add(self.selector, Arc::new(action))
    }
}
