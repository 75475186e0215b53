//! One client of the broker, to which the broker is a handshake-era MCP server.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use interprocess::local_socket::tokio::Stream;
use mcpkeep_core::{Error, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::children::{Children, ClientRoots, Use};
use super::{Hello, REPORT, Report};
use crate::session::{LIST_ROOTS, Reply};
use crate::transport::line::{Line, read_line};
use crate::{
    Capabilities, Json, ListKind, LogLevel, Message, Notification, Object, Request, Revision,
    ServerRequest, Step,
};

const MAX_QUEUED: usize = 256;
const MAX_IN_FLIGHT: usize = 4096;
const MAX_SUBSCRIPTIONS: usize = 4096;
/// A client is this user's own mcpkeep, which has already applied its own, lower limit.
const MAX_LINE_BYTES: usize = 1 << 30;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A client has deadlines of its own, and cancels a request when one passes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);
const ROOTS_REQUEST: &str = "roots-";

pub(super) struct Client {
    pub hello: Arc<Hello>,
    id: u64,
    out: mpsc::Sender<Message>,
    failure: watch::Sender<Option<Error>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    capabilities: Capabilities,
    roots: Option<ClientRoots>,
    log_level: Option<LogLevel>,
    subscriptions: BTreeSet<String>,
    request_count: u64,
    /// The child's requests that it has not answered.
    asked: HashMap<Json, oneshot::Sender<Reply>>,
}

/// A client, and the child that it uses now.
struct Session {
    client: Arc<Client>,
    children: Arc<Children>,
    current: tokio::sync::Mutex<Option<Arc<Use>>>,
}

pub(super) async fn serve(children: Arc<Children>, id: u64, mut stream: Stream) -> Option<()> {
    stream.write_u8(b'\n').await.ok()?;
    let (reader, writer) = tokio::io::split(stream);
    let mut reader = BufReader::new(reader);
    let hello = timeout(HELLO_TIMEOUT, next_line(&mut reader))
        .await
        .ok()??;
    let (out, queue) = mpsc::channel(MAX_QUEUED);
    let client = Arc::new(Client {
        hello: Arc::new(serde_json::from_slice(&hello).ok()?),
        id,
        out,
        failure: watch::Sender::default(),
        state: Mutex::default(),
    });
    let writing = write(writer, queue, client.failure.subscribe());
    let session = Arc::new(Session {
        client,
        children,
        current: Default::default(),
    });
    tokio::select! {
        end = writing => end,
        end = session.read(reader) => end,
    }
}

async fn next_line(reader: impl AsyncBufRead + Unpin) -> Option<bytes::Bytes> {
    match read_line(reader, MAX_LINE_BYTES, &Default::default()).await {
        Ok(Some(Line::Whole(line))) => Some(line),
        _ => None,
    }
}

/// Writes what is queued. After a failure, that is the last thing which it writes.
async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<Message>,
    mut failure: watch::Receiver<Option<Error>>,
) -> Option<()> {
    loop {
        let (message, is_last) = tokio::select! {
            biased;
            message = queue.recv() => (message?, false),
            error = failure.wait_for(Option::is_some) => (report(&Report::Failed(error.ok()?.clone()?)), true),
        };
        writer
            .write_all(&[&message.encode()[..], b"\n"].concat())
            .await
            .ok()?;
        if is_last {
            return None;
        }
    }
}

fn report(report: &Report) -> Message {
    Notification::new(REPORT, Object::parse(&Json::of(report)).unwrap_or_default()).into()
}

/// What a child sends to it. A client that does not read loses these, and delays no other.
impl Client {
    pub fn capabilities(&self) -> Capabilities {
        self.state.lock().capabilities.clone()
    }

    pub fn report(&self, what: &Report) {
        let _ = self.out.try_send(report(what));
    }

    pub fn announce_change(&self, kind: ListKind) {
        self.notify(&Notification::new(kind.changed_method(), Object::new()));
    }

    pub fn notify(&self, notification: &Notification) {
        let is_subscribed = |uri| self.state.lock().subscriptions.contains(&uri);
        let is_update = notification.method == "notifications/resources/updated";
        if !is_update || notification.params.string("uri").is_some_and(is_subscribed) {
            let _ = self.out.try_send(notification.clone().into());
        }
    }

    pub fn fail(&self, cause: Error) {
        self.failure.send_replace(Some(cause));
    }

    fn send_request(&self, prefix: &str, method: &str, params: Object) -> Option<Json> {
        let mut state = self.state.lock();
        state.request_count += 1;
        let (id, method) = (
            Json::of(&format!("{prefix}{}", state.request_count)),
            method.to_owned(),
        );
        self.out
            .try_send(Message::Request {
                id: id.clone(),
                method,
                params,
            })
            .ok()?;
        Some(id)
    }

    /// A child has a bounded number of requests open, and each has a deadline.
    pub fn ask(self: &Arc<Self>, mut request: ServerRequest) {
        let Some(id) = self.send_request("", &request.method, request.params.clone()) else {
            return;
        };
        let (client, (answer, answered)) = (self.clone(), oneshot::channel());
        self.state.lock().asked.insert(id.clone(), answer);
        tokio::spawn(async move {
            tokio::select! {
                Ok(answer) = answered => return request.answer(answer),
                () = request.withdrawn() => {}
                () = client.out.closed() => {}
            }
            client.state.lock().asked.remove(&id);
            client.notify(&Notification::new(
                "notifications/cancelled",
                Object::new().with("requestId", id),
            ));
        });
    }

    fn on_answer(&self, id: &Json, answer: Reply) {
        let mut state = self.state.lock();
        if id.string().is_some_and(|id| id.starts_with(ROOTS_REQUEST)) {
            state.roots = answer.ok().map(Some);
        } else if let Some(waiting) = state.asked.remove(id) {
            let _ = waiting.send(answer);
        }
    }
}

/// What it sends to a child.
impl Session {
    async fn read(self: Arc<Self>, mut reader: impl AsyncBufRead + Unpin) -> Option<()> {
        let (mut work, mut in_flight) = (JoinSet::new(), HashMap::<Json, AbortHandle>::new());
        let client = &self.client;
        loop {
            let message = Message::parse(next_line(&mut reader).await?);
            while work.try_join_next().is_some() {}
            match message.ok()? {
                Message::Request { id, method, params } => {
                    if work.len() >= MAX_IN_FLIGHT {
                        work.join_next().await;
                    }
                    in_flight.retain(|_, task| !task.is_finished());
                    in_flight.insert(
                        id.clone(),
                        work.spawn(self.clone().respond(id, method, params)),
                    );
                }
                Message::Response { id, result } => client.on_answer(&id?, result),
                Message::Notification(Notification { method, params }) => match method.as_str() {
                    "notifications/cancelled" => {
                        let task = params.get("requestId").and_then(|id| in_flight.remove(id));
                        task.iter().for_each(AbortHandle::abort);
                    }
                    // Asked outside a call, a client gives its roots before it sends the next one.
                    "notifications/initialized" | "notifications/roots/list_changed"
                        if client.capabilities().has_roots() =>
                    {
                        client.send_request(ROOTS_REQUEST, LIST_ROOTS, Object::new())?;
                    }
                    "notifications/initialized" | "notifications/roots/list_changed" => {}
                    _ if work.len() >= MAX_IN_FLIGHT => {}
                    _ => drop(work.spawn(self.clone().pass_on(Notification { method, params }))),
                },
            }
        }
    }

    async fn pass_on(self: Arc<Self>, notification: Notification) {
        if let Ok(used) = self.child(false).await {
            let _ = used.connection.notify(notification, None).await;
        }
    }

    async fn respond(self: Arc<Self>, id: Json, method: String, params: Object) {
        let message = match self.answer(method, params).await {
            Ok(result) => Message::Response {
                id: Some(id),
                result,
            },
            Err(error) if self.current.lock().await.is_none() => {
                report(&Report::NotSent(id, error))
            }
            Err(error) => report(&Report::RequestFailed(id, error)),
        };
        let _ = self.client.out.send(message).await;
    }

    async fn answer(&self, method: String, params: Object) -> Result<Reply> {
        let (client, uri) = (&self.client, || params.string("uri").unwrap_or_default());
        match method.as_str() {
            "initialize" => {
                let declared = params.get("capabilities").map(Capabilities::transparent);
                client.state.lock().capabilities = declared.unwrap_or_default();
                return Ok(Ok(introduction(&*self.child(false).await?)));
            }
            "logging/setLevel" => {
                client.state.lock().log_level =
                    params.string("level").as_deref().and_then(LogLevel::parse);
            }
            "resources/subscribe" => {
                if let Err(refusal) = self.child(true).await?.connection.subscribe(&uri()).await? {
                    return Ok(Err(refusal));
                }
                let subscriptions = &mut client.state.lock().subscriptions;
                subscriptions.extend((subscriptions.len() < MAX_SUBSCRIPTIONS).then(uri));
            }
            // Other clients may still want the updates, so the child is not told.
            "resources/unsubscribe" => drop(client.state.lock().subscriptions.remove(&uri())),
            "ping" => self.child(false).await?.connection.check().await?,
            _ => return self.relay(method, params).await,
        }
        Ok(Ok(Json::EMPTY_OBJECT))
    }

    async fn relay(&self, method: String, params: Object) -> Result<Reply> {
        let is_listing = ListKind::fetched_by(&method).is_some();
        let (client, used) = (&self.client, self.child(!is_listing).await?);
        let mut request = Request::new(method, params, REQUEST_TIMEOUT);
        (request.caller, request.log_level) = (client.id, client.state.lock().log_level);
        let mut exchange = used.connection.request(request);
        loop {
            match exchange.next().await? {
                Step::Notification(notification) => {
                    drop(client.out.send(notification.into()).await)
                }
                Step::Request(request) => used.child.route(request, Some(client)),
                Step::Reply(reply) => return Ok(reply),
            }
        }
    }

    /// The child for this client as it is now. A call needs one with the client's own roots.
    async fn child(&self, is_for_call: bool) -> Result<Arc<Use>> {
        let (client, mut current) = (&self.client, self.current.lock().await);
        let roots = client
            .state
            .lock()
            .roots
            .clone()
            .or(is_for_call.then_some(None));
        if let Some(used) = current
            .as_ref()
            .filter(|used| used.child.suits(client, roots.as_ref()))
        {
            return Ok(used.clone());
        }
        let has_moved = current.take().is_some();
        let used = Arc::new(self.children.join(client, roots.as_ref()).await?);
        if has_moved {
            let subscriptions = client.state.lock().subscriptions.clone();
            for uri in subscriptions {
                let _ = used.connection.subscribe(&uri).await?;
            }
            ListKind::ALL
                .into_iter()
                .for_each(|kind| client.announce_change(kind));
        }
        Ok(current.insert(used).clone())
    }
}

fn introduction(used: &Use) -> Json {
    let (server, revision) = (used.connection.server(), used.connection.dialect().revision);
    let revision = if revision.is_stateless() {
        Revision::LATEST_HANDSHAKE
    } else {
        revision
    };
    let mut result = Object::new()
        .with("protocolVersion", Json::of(&revision))
        .with("capabilities", server.capabilities);
    for (name, value) in [
        ("serverInfo", server.info),
        ("instructions", server.instructions.as_ref().map(Json::of)),
    ] {
        value.into_iter().for_each(|value| result.set(name, value));
    }
    result.to_json()
}
