//! Requests from a server to a handshake host, such as elicitation, and the host's responses.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::protocol::{Message, Notification, Object, RpcError, ServerRequest, tasks};
use mcpkeep::{Code, Json, Result};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Session;
use super::replication::SessionEvent;
use crate::compat::{elicitation, errors};
use crate::mcp::outbox::Outbox;
use crate::mcp::questions;

const MAX_PENDING: usize = 256;
/// How long to try to tell a host that a request is cancelled.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);

type Answer = Result<Json, RpcError>;

#[derive(Default)]
pub(super) struct PendingRequests {
    request_count: u64,
    waiting: HashMap<Json, oneshot::Sender<Answer>>,
}

impl PendingRequests {
    /// Each id begins with `replica`, so that a response can be told from one for another replica.
    fn open(&mut self, replica: &str) -> Option<(Json, oneshot::Receiver<Answer>)> {
        if self.waiting.len() >= MAX_PENDING {
            return None;
        }
        self.request_count += 1;
        let id = Json::of(&format!("{replica}-{}", self.request_count));
        let (answer, answered) = oneshot::channel();
        self.waiting.insert(id.clone(), answer);
        Some((id, answered))
    }

    fn close(&mut self, id: &Json) -> Option<oneshot::Sender<Answer>> {
        self.waiting.remove(id)
    }
}

/// A request that the host has not answered. Dropping it cancels the request.
pub(crate) struct PendingRequest {
    session: Arc<Session>,
    id: Json,
    answered: oneshot::Receiver<Answer>,
    out: Outbox,
    _user: TaskTrackerToken,
}

impl PendingRequest {
    /// `None` if the session ends first.
    pub async fn answer(&mut self) -> Option<Answer> {
        let answered = self.session.ended.run_until_cancelled(&mut self.answered);
        answered.await?.ok()
    }
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        if self.session.pending.lock().close(&self.id).is_some()
            && !self.session.ended.is_cancelled()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let params = Object::new().with("requestId", self.id.clone());
            let out = self.out.clone();
            runtime.spawn(async move {
                let cancel = Notification::new("notifications/cancelled", params);
                let _ = timeout(CANCEL_TIMEOUT, out.send(cancel)).await;
            });
        }
    }
}

/// `None` if the host cannot be asked.
pub async fn send(
    session: &Arc<Session>,
    method: &str,
    mut params: Object,
    out: &Outbox,
) -> Option<PendingRequest> {
    if elicitation::is_url_mode(method, &params) {
        session.give_elicitation_id(&mut params);
    }
    let (id, answered) = session.pending.lock().open(&session.name)?;
    let pending = PendingRequest {
        session: session.clone(),
        id: id.clone(),
        answered,
        out: out.clone(),
        _user: session.users.token(),
    };
    let method = method.to_owned();
    let request = Message::Request { id, method, params };
    out.send(request).await.then_some(pending)
}

/// Relays a server's request to the host. The request may outlive the call that it came with, since
/// a server on a shared channel does not say which call it belongs to.
pub async fn relay(session: &Arc<Session>, server: &str, mut request: ServerRequest, out: &Outbox) {
    let mut params = request.params.clone();
    questions::name_asker(&session.route, server, &request.method, &mut params);
    session.task_ids.expose_related(server, &mut params);
    let asking = send(session, &request.method, params, out);
    let Some(mut pending) = asking.await else {
        return;
    };
    tokio::spawn(async move {
        tokio::select! {
            answer = pending.answer() => {
                if let Some(answer) = answer {
                    let answer = answer.map(|result| with_own_task_id(result, &request));
                    request.answer(answer);
                }
            }
            () = request.withdrawn() => {}
        }
    });
}

/// An answer to a request that belongs to a task names that task, which must be by the server's id.
fn with_own_task_id(result: Json, request: &ServerRequest) -> Json {
    match (tasks::related(&request.params), Object::parse(&result)) {
        (Some(own), Ok(mut members)) if tasks::related(&members).is_some() => {
            tasks::relate(&mut members, Some(own));
            members.into()
        }
        _ => result,
    }
}

/// Delivers a host's response. Fails if another replica waits for it, and cannot be given it.
pub async fn on_answer(session: &Session, id: Option<Json>, answer: Answer) -> Result<()> {
    let Some(id) = id else { return Ok(()) };
    if id.string().is_none_or(|id| id.starts_with(&session.name)) {
        resolve(session, &id, answer);
        return Ok(());
    }
    let sent = session
        .broadcast(SessionEvent::Answer(id.clone(), answer))
        .await;
    // The response can never be passed on, so the server gets an error instead of waiting.
    if let Err(error) = &sent
        && error.code() == Code::MessageTooLarge
    {
        let refusal = Err(errors::ours(error.clone()));
        session.broadcast(SessionEvent::Answer(id, refusal)).await?;
    }
    sent
}

pub(super) fn resolve(session: &Session, id: &Json, answer: Answer) {
    if let Some(waiting) = session.pending.lock().close(id) {
        let _ = waiting.send(answer);
    }
}
