//! Long-lived streams: who is listening, what each may hear, and how they end.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::state::{Session, channel};
use crate::site::{Chunks, Message, Request, broken};

const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Default)]
pub(super) struct Streams {
    listeners: Mutex<Vec<Listener>>,
    current: Mutex<Generation>,
}

/// The streams that were opened since the last time all were ended.
#[derive(Default)]
struct Generation {
    closed: CancellationToken,
    dropped: CancellationToken,
    /// Counts the open notification streams.
    open: TaskTracker,
}

struct Listener {
    out: mpsc::Sender<Message>,
    interest: Interest,
}

enum Interest {
    Session(Arc<Session>),
    Subscription(Request),
}

impl Streams {
    /// Makes `out` the one place where this session's notifications go.
    pub fn attach(&self, session: &Arc<Session>, out: mpsc::Sender<Message>) {
        let mut listeners = self.listeners.lock();
        // Clients of a server without session ids share one `Session`, and each needs its stream.
        let has_id = session.has_id;
        listeners.retain(|listener| match &listener.interest {
            Interest::Session(other) => !(has_id && Arc::ptr_eq(other, session)),
            Interest::Subscription(_) => true,
        });
        let interest = Interest::Session(session.clone());
        listeners.push(Listener { out, interest });
    }

    /// Serves `subscriptions/listen`.
    pub fn subscribe(&self, request: &Request) -> BoxStream<'static, Message> {
        let (out, messages) = channel();
        let _ = out.try_send(Message::notification(
            "notifications/subscriptions/acknowledged",
            json!({
                "_meta": {SUBSCRIPTION_ID: request.id()},
                "notifications": request.params()["notifications"],
            }),
        ));
        let interest = Interest::Subscription(request.clone());
        self.listeners.lock().push(Listener { out, interest });
        messages
    }

    pub fn notify(&self, method: &str, params: &Value) {
        self.listeners.lock().retain(|listener| {
            if let Some(params) = listener.interest.hears(method, params) {
                let _ = listener.out.try_send(Message::notification(method, params));
            }
            !listener.out.is_closed()
        });
    }

    /// Sends a request to the handshake-era client that began listening last.
    pub fn ask(&self, server_request: Message) -> bool {
        self.listeners.lock().iter().rev().any(|listener| {
            matches!(listener.interest, Interest::Session(_))
                && listener.out.try_send(server_request.clone()).is_ok()
        })
    }

    /// Ends every subscription with the response that marks a graceful end.
    pub fn end_subscriptions(&self) {
        self.listeners.lock().retain(|listener| {
            let Interest::Subscription(request) = &listener.interest else {
                return true;
            };
            let result =
                json!({"resultType": "complete", "_meta": {SUBSCRIPTION_ID: request.id()}});
            let _ = listener
                .out
                .try_send(Message::result(request, &result.to_string()));
            false
        });
    }

    pub fn end_all(&self, cleanly: bool) {
        let ended = std::mem::take(&mut *self.current.lock());
        if !cleanly {
            ended.dropped.cancel();
        }
        ended.closed.cancel();
    }

    pub fn listening(&self) -> usize {
        self.current.lock().open.len()
    }

    /// Counts `items` as a notification stream for as long as it lives.
    pub fn counted<T: 'static>(&self, items: BoxStream<'static, T>) -> BoxStream<'static, T> {
        let member = self.current.lock().open.token();
        let hold = move |_: &T| {
            let _held_by_the_stream = &member;
        };
        items.inspect(hold).boxed()
    }

    /// Lets [`end_all`](Self::end_all) end `chunks`, once what is already queued has gone out.
    pub fn endable(&self, chunks: Chunks) -> Chunks {
        let current = self.current.lock();
        let dropped = current.dropped.clone();
        let ending = stream::once(async move {
            if dropped.is_cancelled() {
                broken()
            } else {
                stream::empty().boxed()
            }
        });
        let closed = current.closed.clone();
        let chunks = stream::unfold((chunks, closed), |(mut chunks, closed)| async move {
            let chunk = tokio::select! {
                biased;
                chunk = chunks.next() => chunk?,
                () = closed.cancelled() => return None,
            };
            Some((chunk, (chunks, closed)))
        });
        chunks.chain(ending.flatten()).boxed()
    }
}

impl Interest {
    /// The parameters to send, if this listener asked for such a notification.
    fn hears(&self, method: &str, params: &Value) -> Option<Value> {
        let updated = (method == "notifications/resources/updated").then(|| &params["uri"]);
        match self {
            Self::Session(session) => {
                let subscribed = session.subscribed.lock();
                let wanted =
                    updated.is_none_or(|uri| subscribed.contains(uri.as_str().unwrap_or_default()));
                (wanted && session.handshake.lock().is_some()).then(|| params.clone())
            }
            Self::Subscription(request) => {
                let filter = &request.params()["notifications"];
                let wanted = match updated {
                    Some(uri) => filter["resourceSubscriptions"].as_array()?.contains(uri),
                    None if method == "notifications/tasks" => {
                        filter["taskIds"].as_array()?.contains(&params["taskId"])
                    }
                    None => {
                        let list = method.strip_prefix("notifications/")?;
                        let list = list.strip_suffix("/list_changed")?;
                        filter[format!("{list}ListChanged")] == true
                    }
                };
                let mut params = params.clone();
                params["_meta"][SUBSCRIPTION_ID] = request.id().clone();
                wanted.then_some(params)
            }
        }
    }
}
