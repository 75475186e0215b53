//! What a server remembers, whatever the transport.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::builder::Config;
use super::call::{Run, RunState};
use super::events::EventLog;
use super::streams::Streams;
use crate::site::{Message, Request};

pub(super) struct State {
    pub origin: String,
    pub config: Mutex<Config>,
    pub sessions: Mutex<HashMap<String, Arc<Session>>>,
    pub runs: Mutex<Vec<Run>>,
    pub gate: watch::Sender<bool>,
    pub streams: Streams,
    server_requests: Mutex<HashMap<String, oneshot::Sender<Arc<Value>>>>,
    serial: AtomicUsize,
}

impl State {
    pub fn new(origin: String, config: Config) -> Self {
        Self {
            origin,
            config: Mutex::new(config),
            sessions: Mutex::default(),
            runs: Mutex::default(),
            gate: watch::Sender::new(false),
            streams: Streams::default(),
            server_requests: Mutex::default(),
            serial: AtomicUsize::new(1),
        }
    }

    pub fn new_id(&self, kind: &str) -> String {
        format!("{kind}-{}", self.serial.fetch_add(1, SeqCst))
    }

    pub fn session(&self, id: &str) -> Option<Arc<Session>> {
        self.sessions.lock().get(id).cloned()
    }

    /// Only the first ending counts.
    pub fn end_run(&self, run: usize, state: RunState) {
        let run = &mut self.runs.lock()[run];
        if run.state == RunState::Running {
            run.state = state;
        }
    }

    /// A request to the client, and where its response will arrive.
    pub fn server_request(
        &self,
        method: &str,
        params: Value,
    ) -> (Message, oneshot::Receiver<Arc<Value>>) {
        let id = self.new_id("question");
        let server_request =
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let (sender, receiver) = oneshot::channel();
        self.server_requests.lock().insert(id, sender);
        (Message::aside(&server_request), receiver)
    }

    pub fn take_response(&self, response: &Request) {
        let id = response.id().as_str().unwrap_or_default();
        if let Some(asker) = self.server_requests.lock().remove(id) {
            let _ = asker.send(response.json.clone());
        }
    }
}

/// One client's state: an MCP session, or a byte stream.
#[derive(Default)]
pub(super) struct Session {
    pub has_id: bool,
    pub handshake: Mutex<Option<Handshake>>,
    pub log_level: Mutex<Option<String>>,
    pub subscribed: Mutex<HashSet<String>>,
    /// On HTTP+SSE, the stream that carries every reply.
    pub outlet: Mutex<Option<mpsc::Sender<Message>>>,
    pub event_logs: Mutex<HashMap<String, EventLog>>,
    pub in_flight: Mutex<HashMap<String, CancellationToken>>,
    pub ended: CancellationToken,
}

#[derive(Clone)]
pub(super) struct Handshake {
    pub revision: String,
    pub capabilities: Value,
}

/// The sender of one request.
#[derive(Clone)]
pub(super) struct Peer {
    pub session: Arc<Session>,
    pub stateless: bool,
}

impl Peer {
    pub fn capabilities(&self, request: &Request) -> Value {
        if self.stateless {
            return meta(request, "clientCapabilities").clone();
        }
        let handshake = self.session.handshake.lock().clone();
        handshake.map(|done| done.capabilities).unwrap_or_default()
    }

    pub fn log_level(&self, request: &Request) -> Option<String> {
        if self.stateless {
            return meta(request, "logLevel").as_str().map(str::to_owned);
        }
        let chosen = self.session.log_level.lock().clone();
        chosen.or_else(|| Some("debug".to_owned()))
    }

    /// A token that fires when the client cancels `request`. Only in the stateless era does
    /// hanging up mean that.
    pub fn begin(&self, request: &Request) -> CancellationToken {
        let token = if self.stateless {
            request.closed.child_token()
        } else {
            CancellationToken::new()
        };
        let mut in_flight = self.session.in_flight.lock();
        in_flight.insert(request.id().to_string(), token.clone());
        token
    }

    pub fn end(&self, request: &Request) {
        let mut in_flight = self.session.in_flight.lock();
        in_flight.remove(&request.id().to_string());
    }
}

/// A member of the request's `_meta` in the protocol's own namespace.
pub(super) fn meta<'a>(request: &'a Request, name: &str) -> &'a Value {
    &request.params()["_meta"][format!("io.modelcontextprotocol/{name}")]
}

pub(super) fn channel<T: Send + 'static>() -> (mpsc::Sender<T>, BoxStream<'static, T>) {
    let (sender, mut receiver) = mpsc::channel(4096);
    let items = stream::poll_fn(move |context| receiver.poll_recv(context));
    (sender, items.boxed())
}
