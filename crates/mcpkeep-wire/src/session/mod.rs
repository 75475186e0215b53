//! One MCP session: a transport and the requests in flight on it. A stateless server has one too,
//! with no handshake.
//!
//! A [`SessionHandle`] keeps a [`Session`] open. Each call has an [`Inbox`] for what arrives before
//! its reply.

mod context;
mod inbox;
mod outgoing;
mod receive;
mod roots;
mod server_request;
mod task_progress;
mod unreadable;

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpkeep_core::{Code, Secret, Transport, text};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use context::{Context, OtherEra};
pub(crate) use inbox::{ActiveCalls, Inbox};
pub(crate) use outgoing::{LISTEN, Outgoing};
pub(crate) use roots::{LIST_ROOTS, Roots};
pub use server_request::ServerRequest;
pub(crate) use server_request::await_answer;

use self::task_progress::TaskProgress;
use crate::transport::{Delivery, Fault, Link, On401};
use crate::{
    Capabilities, Event, Failure, Json, LogLevel, Message, Object, Revision, RpcError, ServerInfo,
};

const BACKGROUND_SENDS: usize = 1024;
const BACKGROUND_SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a background send may outlive its session, so that a cancellation still gets out.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

/// How much of a logged line is searched for secrets. Far less of it is kept.
pub(crate) const MAX_LOGGED_BYTES: usize = 16 << 10;

pub(crate) type Reply = Result<Json, RpcError>;

/// What `initialize` or `server/discover` negotiated.
pub(crate) struct Negotiated {
    pub revision: Revision,
    pub server: ServerInfo,
    /// Whether it declared `logging`, which every call asks.
    pub logs: bool,
    pub _charge: crate::Charge,
}

pub(crate) struct Session {
    pub context: Arc<Context>,
    pub link: Link,
    pub capabilities: Capabilities,
    pub negotiated: OnceLock<Negotiated>,
    pub ended: CancellationToken,
    /// Holds the task that keeps the notification stream open.
    pub listener: Mutex<Option<DropGuard>>,
    pub log_level: Mutex<LogLevels>,
    /// The server has answered a request since the handshake.
    pub has_replied: AtomicBool,
    /// The session needs a notification stream, and none has opened.
    pub lacks_stream: AtomicBool,
    pub calls: Arc<ActiveCalls>,
    task_progress: TaskProgress,
    waiting: Mutex<BTreeMap<u64, Waiting>>,
    /// The server's unanswered requests, by id. Dropping a guard withdraws its request.
    server_requests: Mutex<HashMap<Json, DropGuard>>,
    background_sends: Arc<Semaphore>,
    cause: OnceLock<Failure>,
    is_main: AtomicBool,
    forgotten: AtomicBool,
}

#[derive(Default, Clone, Copy)]
pub(crate) struct LogLevels {
    pub wanted: Option<LogLevel>,
    pub set: Option<LogLevel>,
}

struct Waiting {
    reply: oneshot::Sender<Result<Reply, Failure>>,
    inbox: Option<Arc<Inbox>>,
    delivery: Delivery,
    acknowledged: Option<oneshot::Sender<Object>>,
    kind: outgoing::Kind,
}

/// Keeps a session open until its last clone is dropped. The session's own tasks hold only an
/// `Arc`, so they do not keep it open.
#[derive(Clone)]
pub(crate) struct SessionHandle {
    session: Arc<Session>,
    _end: Arc<DropGuard>,
}

impl Deref for SessionHandle {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.session
    }
}

impl Session {
    pub fn start(
        context: &Arc<Context>,
        link: Link,
        capabilities: Capabilities,
        calls: &Arc<ActiveCalls>,
    ) -> SessionHandle {
        let session = Arc::new(Self {
            context: context.clone(),
            link,
            capabilities,
            negotiated: OnceLock::new(),
            ended: context.over.child_token(),
            listener: Mutex::default(),
            log_level: Mutex::default(),
            has_replied: AtomicBool::new(false),
            lacks_stream: AtomicBool::new(false),
            calls: calls.clone(),
            task_progress: TaskProgress::default(),
            waiting: Mutex::default(),
            server_requests: Mutex::default(),
            background_sends: Arc::new(Semaphore::new(BACKGROUND_SENDS)),
            cause: OnceLock::new(),
            is_main: AtomicBool::new(false),
            forgotten: AtomicBool::new(false),
        });
        SessionHandle {
            _end: Arc::new(session.ended.clone().drop_guard()),
            session,
        }
    }

    pub fn transport(&self) -> Transport {
        match self.link {
            Link::Pipe(_) => Transport::Stdio,
            Link::Streamable(_) => Transport::Http,
            Link::LegacySse(_) => Transport::Sse,
        }
    }

    pub fn revision(&self) -> Option<Revision> {
        self.negotiated.get().map(|negotiated| negotiated.revision)
    }

    /// The revision to send `method` in. Before negotiation, `server/discover` uses the latest.
    pub fn revision_for(&self, method: &str) -> Option<Revision> {
        let probe = (method == "server/discover").then_some(Revision::LATEST);
        self.revision().or(probe)
    }

    pub fn is_stateless(&self) -> bool {
        self.revision().is_some_and(Revision::is_stateless)
    }

    pub fn is_stateless_for(&self, method: &str) -> bool {
        self.revision_for(method)
            .is_some_and(Revision::is_stateless)
    }

    /// Its capabilities and its era, which together identify its slot.
    pub fn client(&self) -> Capabilities {
        self.capabilities.in_era(self.is_stateless())
    }

    /// One of the server's capabilities, if it declared it.
    pub fn declared(&self, capability: &str) -> Option<Object> {
        let capabilities = &self.negotiated.get()?.server.capabilities;
        Object::parse(capabilities).ok()?.object(capability)
    }

    /// Whether the server declared a capability with this flag set.
    pub fn declares(&self, capability: &str, flag: &str) -> bool {
        self.declared(capability)
            .is_some_and(|declared| declared.get(flag) == Some(&Json::TRUE))
    }

    /// Whether our requests name an MCP session, which the server may forget.
    pub fn can_be_forgotten(&self) -> bool {
        match &self.link {
            Link::Pipe(_) => false,
            Link::Streamable(link) => link.has_session_id(),
            Link::LegacySse(_) => true,
        }
    }

    pub fn usual_on_401(&self) -> On401 {
        if self.can_be_forgotten() {
            On401::RefreshIfChallenged
        } else {
            On401::Refresh
        }
    }

    /// Makes this the main session, whose failure ends the whole connection.
    pub fn make_main(&self) {
        self.is_main.store(true, Ordering::SeqCst);
        if let Some(cause) = self.cause.get() {
            self.context.lose(cause.clone());
        }
    }

    pub fn is_main(&self) -> bool {
        self.is_main.load(Ordering::SeqCst)
    }

    /// Marks a session that the server has forgotten. Requests in flight are not failed here, since
    /// only the server's own refusal proves that they did not run.
    pub fn retire(&self) {
        self.is_main.store(false, Ordering::SeqCst);
        self.forgotten.store(true, Ordering::SeqCst);
        self.listener.lock().take();
    }

    pub fn is_forgotten(&self) -> bool {
        self.forgotten.load(Ordering::SeqCst)
    }

    /// Ends it, failing every request in flight.
    pub fn fail(&self, cause: Failure) {
        let cause = self.cause.get_or_init(|| cause);
        if self.is_main() {
            self.context.lose(cause.clone());
        }
        self.ended.cancel();
    }

    /// Why it has ended.
    pub fn cause(&self) -> Failure {
        let own = self.cause.get().cloned();
        own.unwrap_or_else(|| self.context.cause())
    }

    /// Ends it, and waits until any process is gone.
    pub async fn stop(&self) {
        self.ended.cancel();
        if let Link::Pipe(pipe) = &self.link {
            pipe.stopped.cancelled().await;
        }
    }

    /// The server's words, bounded, escaped, and without any secret of ours that it echoed.
    pub fn quote(&self, words: &str, max_chars: usize) -> String {
        let words = text::redact(words, self.secrets().iter().map(Secret::expose));
        text::excerpt(&words, max_chars)
    }

    /// Reports what the server logged. `origin` is as in [`Event::Log`].
    pub fn log(&self, origin: &'static str, bytes: &[u8]) {
        if !bytes.trim_ascii().is_empty() {
            let words = String::from_utf8_lossy(&bytes[..bytes.len().min(2 * MAX_LOGGED_BYTES)]);
            let words = text::redact(&words, self.secrets().iter().map(Secret::expose));
            self.context.emit(Event::Log(origin, words));
        }
    }

    /// Redacts our secrets from a server's error, since the caller may not be allowed to see them.
    pub fn without_secrets(&self, mut error: RpcError) -> RpcError {
        let secrets = self.secrets();
        error.message = text::redact(&error.message, secrets.iter().map(Secret::expose));
        // This one's data holds links that a person has to open.
        if error.code != RpcError::URL_ELICITATION_REQUIRED {
            error.data = error.data.and_then(|data| data.redacted(&secrets));
        }
        error
    }

    fn secrets(&self) -> Vec<Secret> {
        match &self.link {
            Link::Pipe(pipe) => pipe.transcript.secrets().to_vec(),
            Link::Streamable(link) => link.endpoint.latest_secrets(),
            Link::LegacySse(link) => link.endpoint.latest_secrets(),
        }
    }

    /// The failure for an error reply to one of mcpkeep's own requests.
    pub fn rejection(&self, method: &str, error: &RpcError) -> Failure {
        let code = match error.code {
            RpcError::INTERNAL_ERROR => Code::ServerError,
            _ => Code::Rpc,
        };
        let (words, number) = (self.quote(&error.message, 300), error.code);
        let message = format!("the server answered `{method}` with an error: {words} ({number})");
        Failure::new(code, message)
    }

    /// Sends a message that has no reply.
    pub async fn notify(&self, message: &Message) -> Result<(), Fault> {
        let delivery = Delivery::default();
        match &self.link {
            Link::Pipe(pipe) => pipe.send(message.encode(), &delivery).await,
            Link::Streamable(link) => link.notify(self, message).await?,
            Link::LegacySse(link) => {
                link.send(message.encode(), self.usual_on_401(), &delivery)
                    .await?;
            }
        }
        Ok(())
    }

    /// Waits for what is being sent in the background, which gives up soon after the session ends.
    pub async fn flush(&self) {
        let all = BACKGROUND_SENDS as u32;
        let _ = self.background_sends.acquire_many(all).await;
    }

    /// Sends it in the background, as far as the server takes it.
    fn notify_later(self: &Arc<Self>, message: Message) {
        let session = self.clone();
        self.in_background(async move { session.notify(&message).await });
    }

    fn in_background(
        self: &Arc<Self>,
        sending: impl Future<Output = Result<(), Fault>> + Send + 'static,
    ) {
        let Ok(permit) = self.background_sends.clone().try_acquire_owned() else {
            return;
        };
        if self.ended.is_cancelled() {
            return;
        }
        let session = self.clone();
        self.context.spawn(async move {
            let closed = async {
                session.ended.cancelled().await;
                sleep(CLOSE_GRACE).await;
            };
            tokio::select! {
                biased;
                _ = timeout(BACKGROUND_SEND_TIMEOUT, sending) => {}
                () = closed => {}
            }
            drop(permit);
        });
    }
}
