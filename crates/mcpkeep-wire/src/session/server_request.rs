//! A server's request to us, and the way back for its answer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{LIST_ROOTS, Reply, Session};
use crate::{Event, Json, Message, Object, RpcError};

/// A person may be filling in a form, or signing in somewhere.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_SERVER_REQUESTS: usize = 256;

/// Elicitation, sampling or a request for roots, from a server of either era. Dropping it answers
/// with an error.
pub struct ServerRequest {
    /// Such as `elicitation/create`.
    pub method: String,
    /// As the server sent them.
    pub params: Object,
    answer: oneshot::Sender<Reply>,
}

impl ServerRequest {
    /// A request, and where its answer arrives.
    #[doc(hidden)]
    pub fn new(method: String, params: Object) -> (Self, oneshot::Receiver<Reply>) {
        let (answer, answered) = oneshot::channel();
        let request = Self {
            method,
            params,
            answer,
        };
        (request, answered)
    }

    /// Passes the answer on, if the server still waits for one.
    pub fn answer(self, answer: Result<Json, RpcError>) {
        let _ = self.answer.send(answer);
    }

    /// Resolves once no answer is wanted any more. Cancel-safe.
    pub async fn withdrawn(&mut self) {
        self.answer.closed().await;
    }
}

impl fmt::Debug for ServerRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServerRequest").field(&self.method).finish()
    }
}

/// The answer, or the error that stands in for one that never comes.
pub(crate) async fn await_answer(answered: oneshot::Receiver<Reply>) -> Reply {
    match timeout(ANSWER_TIMEOUT, answered).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(_)) => Err(unanswerable()),
        Err(_) => {
            let message = "nobody answered in time";
            Err(RpcError::new(RpcError::INTERNAL_ERROR, message))
        }
    }
}

pub(super) fn unanswerable() -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, "nobody can answer this request")
}

impl Session {
    pub(super) fn on_request(
        self: &Arc<Self>,
        id: Json,
        method: String,
        params: Object,
        origin: Option<u64>,
    ) {
        if method == "ping" {
            return self.respond(id, Ok(Json::EMPTY_OBJECT));
        }
        let wanted = self.ended.child_token();
        let mut server_requests = self.server_requests.lock();
        if server_requests.len() >= MAX_SERVER_REQUESTS || server_requests.contains_key(&id) {
            drop(server_requests);
            let message = "too many requests are open, or this id is in use";
            return self.respond(id, Err(RpcError::new(RpcError::INTERNAL_ERROR, message)));
        }
        server_requests.insert(id.clone(), wanted.clone().drop_guard());
        drop(server_requests);

        let roots = &self.calls.roots;
        let is_remembered = method == LIST_ROOTS
            && self.capabilities.has_roots()
            && roots.note_request(self.has_sent_call());
        let known = roots.current().filter(|_| is_remembered);
        let (request, answered) = ServerRequest::new(method, params);
        let mut pause = None;
        match (known, self.recipient(origin, |_| true)) {
            (Some(roots), _) => request.answer(roots),
            (None, Some(inbox)) => pause = Some(inbox.ask(request)),
            (None, None) => self.context.emit(Event::Request(request)),
        }
        let session = self.clone();
        self.context.spawn(async move {
            let answering = async {
                match is_remembered {
                    true => session.calls.roots.answer(&session, answered).await,
                    false => await_answer(answered).await,
                }
            };
            if let Some(answer) = wanted.run_until_cancelled(answering).await {
                session.server_requests.lock().remove(&id);
                session.respond(id, answer);
            }
            drop(pause);
        });
    }

    fn has_sent_call(&self) -> bool {
        let waiting = self.waiting.lock();
        waiting
            .values()
            .flat_map(|waiting| &waiting.inbox)
            .any(|inbox| !inbox.is_listing)
    }

    pub(super) fn respond(self: &Arc<Self>, id: Json, result: Reply) {
        let id = Some(id);
        self.notify_later(Message::Response { id, result });
    }
}
