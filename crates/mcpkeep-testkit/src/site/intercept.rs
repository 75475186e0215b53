//! Rules by which a test takes over matching requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Answer, Message, Reply, Request};
use crate::wait_until;

type Matcher = Box<dyn Fn(&Request) -> bool + Send + Sync>;

enum Action {
    Answer(Box<dyn Fn(&Request) -> Answer + Send + Sync>),
    Hold,
    HoldReply,
    DropReply,
    ReplaceReply(Reply),
    Edit(Arc<dyn Fn(&mut Value) + Send + Sync>),
}

struct Rule {
    matches: Matcher,
    skip: usize,
    times: usize,
    action: Arc<Action>,
    handle: Intercept,
}

#[derive(Default)]
pub(crate) struct Rules(Mutex<Vec<Rule>>);

impl Rules {
    pub fn add(&self, matches: Matcher) -> InterceptBuilder<'_> {
        InterceptBuilder {
            rules: self,
            matches,
            skip: 0,
            times: usize::MAX,
        }
    }

    pub fn clear(&self) {
        for rule in self.0.lock().drain(..) {
            rule.handle.release();
        }
    }

    fn claim(&self, request: &Request) -> Option<(Arc<Action>, Intercept)> {
        for rule in self.0.lock().iter_mut() {
            if rule.times == 0 || rule.handle.released.is_cancelled() || !(rule.matches)(request) {
                continue;
            }
            if rule.skip > 0 {
                rule.skip -= 1;
                continue;
            }
            rule.times -= 1;
            return Some((rule.action.clone(), rule.handle.clone()));
        }
        None
    }

    /// Answers by the oldest rule that matches, calling `process` if and when that rule says.
    pub async fn apply(&self, request: &Request, process: impl FnOnce() -> Answer) -> Answer {
        let Some((action, handle)) = self.claim(request) else {
            return process();
        };
        let hit = || handle.hits.fetch_add(1, SeqCst);
        let answer = match &*action {
            Action::Hold => {
                hit();
                handle.released.cancelled().await;
                return process();
            }
            Action::HoldReply => {
                let answer = process().finished().await;
                hit();
                handle.released.cancelled().await;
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
            Action::Edit(edit) => {
                let edit = edit.clone();
                process().edited(move |json| edit(json))
            }
        };
        hit();
        answer
    }
}

/// A rule in the making. It applies to every match unless limited, and begins with its action.
#[must_use = "a rule does nothing until it is given an action"]
pub struct InterceptBuilder<'a> {
    rules: &'a Rules,
    matches: Matcher,
    skip: usize,
    times: usize,
}

impl InterceptBuilder<'_> {
    /// Applies to one request only.
    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Applies to this many requests only.
    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Lets this many matches pass first.
    pub fn skip(mut self, skip: usize) -> Self {
        self.skip = skip;
        self
    }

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

    /// Processes the request, and changes the JSON body or the whole JSON-RPC response.
    pub fn edit_reply(self, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Intercept {
        self.install(Action::Edit(Arc::new(edit)))
    }

    fn answer(self, answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Intercept {
        self.install(Action::Answer(Box::new(answer)))
    }

    fn install(self, action: Action) -> Intercept {
        let handle = Intercept::default();
        self.rules.0.lock().push(Rule {
            matches: self.matches,
            skip: self.skip,
            times: self.times,
            action: Arc::new(action),
            handle: handle.clone(),
        });
        handle
    }
}

/// A fault in force. Dropping this handle leaves it in force.
#[derive(Clone, Debug, Default)]
pub struct Intercept {
    pub(crate) hits: Arc<AtomicUsize>,
    pub(crate) released: CancellationToken,
}

impl Intercept {
    /// How many times it has struck. Where the request is processed first, it counts after that.
    pub fn hits(&self) -> usize {
        self.hits.load(SeqCst)
    }

    /// Waits until it has struck at least `count` times.
    pub async fn wait_for_hits(&self, count: usize) {
        let what = format!("a fault to strike {count} time(s)");
        wait_until(&what, || self.hits() >= count).await;
    }

    /// Ends the fault, and lets go of whatever it holds.
    pub fn release(&self) {
        self.released.cancel();
    }
}
