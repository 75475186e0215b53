//! One MCP session: a link, and the requests in flight on it. A stateless server has one too, which
//! merely needed no handshake.

mod context;
mod inbox;
mod outgoing;
mod question;
mod receive;

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use mcpkeep_core::{Code, Secret, Transport, text};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use context::Context;
pub(crate) use inbox::{Audience, Inbox};
pub(crate) use outgoing::Outgoing;
pub use question::ServerRequest;
pub(crate) use question::await_answer;

use crate::transport::{Delivery, Fault, Link, On401};
use crate::{
    Capabilities, Failure, Json, LogLevel, Message, Object, Revision, RpcError, ServerInfo,
};

const BACKGROUND_SENDS: usize = 1024;
const BACKGROUND_SEND_DEADLINE: Duration = Duration::from_secs(30);
/// Lets a cancellation out although its connection is closed right after.
const PARTING_GRACE: Duration = Duration::from_secs(2);

pub(crate) type Reply = Result<Json, RpcError>;

/// What `initialize` or `server/discover` settled.
pub(crate) struct Terms {
    pub revision: Revision,
    pub server: ServerInfo,
}

pub(crate) struct Session {
    pub context: Arc<Context>,
    pub link: Link,
    pub capabilities: Capabilities,
    pub terms: OnceLock<Terms>,
    pub ended: CancellationToken,
    /// Holds the task that keeps the notification stream open.
    pub listener: Mutex<Option<DropGuard>>,
    pub log_level: Mutex<LogLevels>,
    audience: Arc<Audience>,
    waiting: Mutex<BTreeMap<u64, Waiting>>,
    /// The server's open questions, by id. Dropping one withdraws it.
    questions: Mutex<HashMap<Json, DropGuard>>,
    background_sends: Arc<Semaphore>,
    cause: OnceLock<Failure>,
    vital: AtomicBool,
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
    acknowledged: Option<oneshot::Sender<Object>>,
}

/// Keeps a session open. Its own tasks hold it bare, so it ends when its last user lets go.
#[derive(Clone)]
pub(crate) struct Held {
    session: Arc<Session>,
    _end: Arc<DropGuard>,
}

impl Deref for Held {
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
        audience: &Arc<Audience>,
    ) -> Held {
        let session = Arc::new(Self {
            context: context.clone(),
            link,
            capabilities,
            terms: OnceLock::new(),
            ended: context.over.child_token(),
            listener: Mutex::default(),
            log_level: Mutex::default(),
            audience: audience.clone(),
            waiting: Mutex::default(),
            questions: Mutex::default(),
            background_sends: Arc::new(Semaphore::new(BACKGROUND_SENDS)),
            cause: OnceLock::new(),
            vital: AtomicBool::new(false),
            forgotten: AtomicBool::new(false),
        });
        Held {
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
        self.terms.get().map(|terms| terms.revision)
    }

    /// The probe is stateless before anything has been settled.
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

    /// One of the server's capabilities, if it declared it.
    pub fn declared(&self, capability: &str) -> Option<Object> {
        let capabilities = &self.terms.get()?.server.capabilities;
        Object::parse(capabilities).ok()?.object(capability)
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

    /// From now on the connection is lost when this session is.
    pub fn make_vital(&self) {
        self.vital.store(true, Ordering::SeqCst);
        if let Some(cause) = self.cause.get() {
            self.context.lose(cause.clone());
        }
    }

    pub fn is_vital(&self) -> bool {
        self.vital.load(Ordering::SeqCst)
    }

    /// The server no longer knows it. Requests in flight are left to hear that for themselves,
    /// since only then are they provably refused.
    pub fn retire(&self) {
        self.vital.store(false, Ordering::SeqCst);
        self.forgotten.store(true, Ordering::SeqCst);
        self.listener.lock().take();
    }

    pub fn is_forgotten(&self) -> bool {
        self.forgotten.load(Ordering::SeqCst)
    }

    /// Ends it, failing every request in flight.
    pub fn fail(&self, cause: Failure) {
        let cause = self.cause.get_or_init(|| cause);
        if self.is_vital() {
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

    /// The server's error as a caller may see it, who need not be one that may know the secrets.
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

    /// For an error reply to a request of our own.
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
        self.transmit(message.encode()).await
    }

    async fn transmit(&self, message: Bytes) -> Result<(), Fault> {
        let delivery = Delivery::default();
        match &self.link {
            Link::Pipe(pipe) => pipe.send(message, &delivery).await,
            Link::Streamable(link) => link.notify(self, message).await?,
            Link::LegacySse(link) => link.send(message, self.usual_on_401(), &delivery).await?,
        }
        Ok(())
    }

    /// Waits for what is being sent in the background, which gives up soon after the session ends.
    pub async fn flush(&self) {
        let all = BACKGROUND_SENDS as u32;
        let _ = self.background_sends.acquire_many(all).await;
    }

    /// Sends it in the background, as far as the server takes it.
    fn notify_later(self: &Arc<Self>, message: &Message) {
        let Ok(permit) = self.background_sends.clone().try_acquire_owned() else {
            return;
        };
        if self.ended.is_cancelled() {
            return;
        }
        let (session, message) = (self.clone(), message.encode());
        self.context.spawn(async move {
            let parted = async {
                session.ended.cancelled().await;
                sleep(PARTING_GRACE).await;
            };
            tokio::select! {
                biased;
                _ = timeout(BACKGROUND_SEND_DEADLINE, session.transmit(message)) => {}
                () = parted => {}
            }
            drop(permit);
        });
    }
}
