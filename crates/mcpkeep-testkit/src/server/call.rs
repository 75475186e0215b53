//! One run of a tool, and what it can say to its caller meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::state::{Peer, State, channel};
use super::{Outcome, Tool};
use crate::site::{Answer, Feed, Message, Request};

const LOG_LEVELS: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

/// The record of a tool's handler being started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The tool's name.
    pub tool: String,
    /// The call's arguments.
    pub arguments: Value,
    /// The request that caused it.
    pub request: Request,
    /// How far it has come.
    pub state: RunState,
}

/// How far a [`Run`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunState {
    /// The handler is at work.
    Running,
    /// The handler returned; its reply may or may not have arrived.
    Finished,
    /// The client cancelled it, in the way of its era and transport.
    Cancelled,
    /// It ended in `input_required`; the retry is a run of its own.
    InputRequired,
}

/// What a tool's handler is given.
pub struct Call {
    state: Arc<State>,
    peer: Peer,
    request: Request,
    run: usize,
    out: mpsc::Sender<Message>,
    ended: CancellationToken,
    server_requests: AtomicUsize,
}

/// Starts `tool`, which runs until it returns or is cancelled.
pub(super) fn start(state: &Arc<State>, peer: &Peer, request: &Request, tool: Tool) -> Answer {
    let run = {
        let mut runs = state.runs.lock();
        runs.push(Run {
            tool: tool.name,
            arguments: request.params()["arguments"].clone(),
            request: request.clone(),
            state: RunState::Running,
        });
        runs.len() - 1
    };
    let (out, messages) = channel();
    let ended = peer.begin(request);
    let call = Call {
        state: state.clone(),
        peer: peer.clone(),
        request: request.clone(),
        run,
        out: out.clone(),
        ended: ended.clone(),
        server_requests: AtomicUsize::new(0),
    };
    let (state, peer, request) = (state.clone(), peer.clone(), request.clone());
    tokio::spawn(async move {
        let outcome = ended.run_until_cancelled((tool.handler)(call)).await;
        peer.end(&request);
        let Some(outcome) = outcome else {
            return state.end_run(run, RunState::Cancelled);
        };
        state.end_run(run, RunState::Finished);
        let response = match outcome {
            Outcome::Json(result) => state.complete(&peer, &request, result),
            Outcome::Raw(result) => Message::result(&request, &result),
            Outcome::Error(code, text) => Message::error(&request, 200, code, &text, Value::Null),
        };
        let _ = out.send(response).await;
    });
    Answer::Messages(Feed::new(messages))
}

impl Call {
    /// The request as it arrived.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The name that was called.
    pub fn tool(&self) -> &str {
        self.request.params()["name"].as_str().unwrap_or_default()
    }

    /// The arguments; `null` if there are none.
    pub fn arguments(&self) -> &Value {
        &self.request.params()["arguments"]
    }

    /// A string argument; empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.arguments()[name].as_str().unwrap_or_default()
    }

    /// Whether the call came in revision 2026-07-28.
    pub fn is_stateless(&self) -> bool {
        self.peer.stateless
    }

    /// What the client declared, in its handshake or with this request.
    pub fn client_capabilities(&self) -> Value {
        self.peer.capabilities(&self.request)
    }

    /// Waits while the server's gate is closed, as it is at first.
    pub async fn wait_for_gate(&self) {
        let _ = self.state.gate.subscribe().wait_for(|open| *open).await;
    }

    /// Sends any notification ahead of the result.
    pub async fn notify(&self, method: &str, params: Value) {
        let _ = self.out.send(Message::notification(method, params)).await;
    }

    /// Waits until the transport has taken everything sent so far, as it does while the client reads.
    pub async fn flush(&self) {
        let _ = self.out.reserve_many(self.out.max_capacity()).await;
    }

    /// Reports progress, if the caller gave a token for it.
    pub async fn progress(&self, progress: u64, total: u64) {
        if let Some(token) = self.request.params()["_meta"].get("progressToken") {
            let params = json!({"progressToken": token, "progress": progress, "total": total});
            self.notify("notifications/progress", params).await;
        }
    }

    /// Logs, if the caller's level allows. A stateless caller that names no level gets nothing.
    pub async fn log(&self, level: &str, data: Value) {
        let rank = |level: &str| LOG_LEVELS.iter().position(|known| *known == level);
        let least = self.peer.log_level(&self.request);
        if least.is_some_and(|least| rank(level) >= rank(&least)) {
            let params = json!({"level": level, "data": data});
            self.notify("notifications/message", params).await;
        }
    }

    /// Asks the client, and gives its result or its JSON-RPC error.
    ///
    /// In the stateless era an unanswered request ends this run with `input_required`, and the
    /// handler starts again from the top when the client retries. A client that has not declared
    /// the capability is never asked.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, Value> {
        let capability = method.split('/').next().unwrap_or_default();
        let needs_declaring = ["elicitation", "sampling", "roots"].contains(&capability);
        if needs_declaring && self.client_capabilities().get(capability).is_none() {
            let text = format!("the client did not declare {capability}");
            if !self.is_stateless() {
                return Err(json!({"code": -32601, "message": text}));
            }
            let data = json!({"requiredCapabilities": {capability: {}}});
            let error = Message::error(&self.request, 400, -32021, &text, data);
            return self.end_with(RunState::Finished, error).await;
        }
        if self.is_stateless() {
            return self.ask_by_retry(method, params).await;
        }
        let (server_request, answer) = self.state.server_request(method, params);
        let _ = self.out.send(server_request).await;
        await_answer(answer).await
    }

    async fn ask_by_retry(&self, method: &str, params: Value) -> Result<Value, Value> {
        let given = self.request.params();
        let mut answers = Vec::new();
        if let Some(state) = given.get("requestState") {
            let Some(earlier) = decode_answers(state) else {
                let error = Message::error(&self.request, 200, -32602, "bad state", Value::Null);
                return self.end_with(RunState::Finished, error).await;
            };
            answers = earlier;
            let latest = given["inputResponses"].get(format!("q{}", answers.len()));
            answers.extend(latest.cloned());
        }
        if let Some(answer) = answers.get(self.server_requests.fetch_add(1, SeqCst)) {
            return Ok(answer.clone());
        }
        let result = json!({
            "resultType": "input_required",
            "inputRequests": {format!("q{}", answers.len()): {"method": method, "params": params}},
            "requestState": URL_SAFE_NO_PAD.encode(json!(answers).to_string()),
        });
        let result = Message::result(&self.request, &result.to_string());
        self.end_with(RunState::InputRequired, result).await
    }

    /// Sends `response` in place of the handler's, and stops the handler.
    async fn end_with<T>(&self, state: RunState, response: Message) -> T {
        self.state.end_run(self.run, state);
        let _ = self.out.send(response).await;
        self.ended.cancel();
        std::future::pending().await
    }
}

fn decode_answers(state: &Value) -> Option<Vec<Value>> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(state.as_str()?).ok()?).ok()
}

pub(super) async fn await_answer(answer: oneshot::Receiver<Arc<Value>>) -> Result<Value, Value> {
    let response = answer.await.unwrap_or_default();
    let result = response.get("result").cloned();
    result.ok_or_else(|| response["error"].clone())
}
