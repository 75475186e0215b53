//! Streamable HTTP: a POST for each message, and its reply in the response.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::CONTENT_LENGTH;
use http::{HeaderName, HeaderValue, Method};
use http_body_util::BodyExt;
use mcpkeep_core::{Backoff, Class, Code, Error};
use tokio::time::{sleep, timeout};
use tokio_util::io::StreamReader;

use super::line::{Line, read_line};
use super::sse::Event;
use super::{Cursor, Delivery, Endpoint, Events, Fault, Link, On401};
use crate::http::{HttpRequest, HttpResponse};
use crate::session::{LISTEN, Outgoing, Session};
use crate::{Failure, Json, Message, mirror};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const RESUME_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
const MAX_FAILED_RESUMES: u32 = 4;
/// How long a stream may stay open after its reply, before its connection is given up.
const LINGER: Duration = Duration::from_secs(1);
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);
const DELETE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(120));
/// By then the server has dropped an unused session by itself.
const DELETE_RETRIED_FOR: Duration = Duration::from_secs(6 * 3600);

pub(crate) struct Streamable {
    pub endpoint: Arc<Endpoint>,
    session_id: OnceLock<HeaderValue>,
}

impl Streamable {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            endpoint,
            session_id: OnceLock::new(),
        }
    }

    pub fn has_session_id(&self) -> bool {
        self.session_id.get().is_some()
    }

    fn add_mcp_headers(&self, request: &mut HttpRequest, session: &Session, method: &str) {
        if let Some(revision) = session.revision_for(method) {
            let revision = HeaderValue::from_static(revision.as_str());
            request.headers.insert(mirror::PROTOCOL_VERSION, revision);
        }
        if let Some(id) = self.session_id.get() {
            request.headers.insert(mirror::SESSION_ID, id.clone());
        }
    }

    /// Sends a message that has no reply.
    pub async fn notify(&self, session: &Session, message: &Message) -> Result<(), Fault> {
        let mut request = self.endpoint.post(&self.endpoint.url, message.encode());
        self.add_mcp_headers(&mut request, session, "");
        if let (true, Message::Notification(notice)) = (session.is_stateless(), message) {
            request
                .headers
                .insert(mirror::METHOD, mirror::encode(&notice.method));
        }
        let (on_401, delivery) = (session.usual_on_401(), Delivery::default());
        let sent = self.endpoint.send(&mut request, on_401, &delivery);
        sent.await.map(drop)
    }

    /// Sends a request and passes the response's messages to the session. `Ok` means a reply came.
    pub async fn request(
        &self,
        session: &Arc<Session>,
        id: u64,
        message: Bytes,
        outgoing: &Outgoing<'_>,
    ) -> Result<(), Fault> {
        let mut request = self.endpoint.post(&self.endpoint.url, message);
        self.add_mcp_headers(&mut request, session, outgoing.method);
        if session.is_stateless_for(outgoing.method) {
            mirror_into_headers(outgoing, &mut request);
        }
        let on_401 = outgoing.on_401.clone();
        let sent = self.endpoint.send(&mut request, on_401, &outgoing.delivery);
        let response = sent.await?;
        if outgoing.method == "initialize" {
            self.adopt_session_id(session, &response);
        }
        let wire = &session.context.wire;
        if Events::offered_by(&response) {
            let events = Events::new(response, Cursor::default(), wire)?;
            return Box::pin(self.follow(session, id, events, outgoing)).await;
        }
        let status = response.status.as_u16();
        if outgoing.method == LISTEN && !response.headers.contains_key(CONTENT_LENGTH) {
            return Box::pin(follow_lines(session, id, response)).await;
        }
        let body = response
            .bytes_within(wire.max_message_bytes, &wire.budget)
            .await?;
        session.receive(body.clone(), Some(id));
        if !session.is_waiting(id) {
            return Ok(());
        }
        let body = session.quote(&String::from_utf8_lossy(&body), 200);
        let message = format!("the server answered HTTP {status}, but with no reply: \"{body}\"");
        Err(Fault::answered(status, Error::new(Code::Protocol, message)))
    }

    fn adopt_session_id(&self, session: &Arc<Session>, response: &HttpResponse) {
        let Some(mut id) = response.headers.get(mirror::SESSION_ID).cloned() else {
            return;
        };
        // A copy, since the original shares the connection's whole read buffer.
        id = HeaderValue::from_bytes(id.as_bytes()).unwrap_or(id);
        id.set_sensitive(true);
        if !id.is_empty() && self.session_id.set(id).is_ok() {
            session.context.spawn(delete_when_ended(session.clone()));
        }
    }

    async fn follow(
        &self,
        session: &Arc<Session>,
        id: u64,
        mut events: Events,
        outgoing: &Outgoing<'_>,
    ) -> Result<(), Fault> {
        let mut stalls = 0;
        let mut resumed_at = None;
        loop {
            let broken = match events.next().await {
                Ok(Some(Event::Message(message))) => {
                    session.receive(message, Some(id));
                    if !session.is_waiting(id) {
                        if !events.is_over() {
                            session.context.spawn(linger(session.clone(), events, id));
                        }
                        return Ok(());
                    }
                    // Yield so that the caller takes its steps first. This is the back-pressure.
                    if outgoing.inbox.is_some_and(|inbox| inbox.has_steps()) {
                        tokio::task::yield_now().await;
                    }
                    continue;
                }
                Ok(Some(_)) => {
                    let error = Error::new(Code::NotMcp, "the server speaks HTTP+SSE");
                    return Err(Fault::answered(200, error));
                }
                Err(error) if error.code() == Code::MessageTooLarge => return Err(error.into()),
                Err(error) => Fault::from(error),
                Ok(None) => {
                    let message = "the server ended its stream before it replied";
                    Fault::answered(200, Error::new(Code::ConnectionLost, message))
                }
            };
            let cursor = events.into_cursor();
            if cursor.last_id.is_none() || session.is_stateless_for(outgoing.method) {
                return Err(broken);
            }
            let advanced = cursor.last_id != resumed_at;
            stalls = if advanced { 0 } else { stalls + 1 };
            resumed_at.clone_from(&cursor.last_id);
            let resumed = Box::pin(self.resume(session, cursor, stalls)).await;
            events = resumed.map_err(|cause| cannot_resume(broken, &cause))?;
        }
    }

    async fn resume(
        &self,
        session: &Session,
        cursor: Cursor,
        stalls: u32,
    ) -> Result<Events, Error> {
        let mut failures = 0;
        let mut asked = None;
        loop {
            let backoff = RESUME_BACKOFF.wait(stalls + failures, session.context.jitter());
            sleep(cursor.retry.max(asked).unwrap_or_default().max(backoff)).await;
            let opened = self.open_events(session, cursor.clone(), session.usual_on_401());
            let error = match opened.await {
                Ok(events) => return Ok(events),
                Err(fault) => fault.failure.error,
            };
            failures += 1;
            if error.class() != Class::Transient || failures == MAX_FAILED_RESUMES {
                return Err(error);
            }
            asked = error.retry_after();
        }
    }

    /// The GET stream, from `cursor` on.
    pub async fn open_events(
        &self,
        session: &Session,
        cursor: Cursor,
        on_401: On401,
    ) -> Result<Events, Fault> {
        let mut request = self.endpoint.get_events();
        self.add_mcp_headers(&mut request, session, "");
        if let Some(id) = &cursor.last_id {
            request.headers.insert(LAST_EVENT_ID, id.clone());
        }
        let delivery = Delivery::default();
        let response = self.endpoint.send(&mut request, on_401, &delivery).await?;
        Events::new(response, cursor, &session.context.wire)
    }
}

/// Some servers answer `subscriptions/listen` with one message on each line, and not with events.
async fn follow_lines(
    session: &Arc<Session>,
    id: u64,
    response: HttpResponse,
) -> Result<(), Fault> {
    let (wire, body) = (&session.context.wire, response.body.into_data_stream());
    let mut lines = StreamReader::new(body.map_err(std::io::Error::other));
    while let Some(Line::Whole(line)) =
        read_line(&mut lines, wire.max_message_bytes, &wire.budget).await?
    {
        session.receive(line, Some(id));
        if !session.is_waiting(id) {
            return Ok(());
        }
    }
    let error = Error::new(
        Code::Protocol,
        "the server ended its stream before it replied",
    );
    Err(Fault::answered(response.status.as_u16(), error))
}

/// The GET's status is dropped: it says nothing about whether the request ran.
fn cannot_resume(broken: Fault, cause: &Error) -> Fault {
    let message = format!("{}, and it cannot be resumed: {cause}", broken.failure);
    Failure::new(Code::ConnectionLost, message).into()
}

fn mirror_into_headers(outgoing: &Outgoing<'_>, request: &mut HttpRequest) {
    let headers = &mut request.headers;
    headers.insert(mirror::METHOD, mirror::encode(outgoing.method));
    let name = mirror::name_field(outgoing.method).and_then(|field| outgoing.params.get(field));
    if let Some(name) = name.and_then(Json::string) {
        headers.insert(mirror::NAME, mirror::encode(&name));
    }
    if let (Some(tool), Some(arguments)) = (outgoing.tool, outgoing.params.get("arguments")) {
        for (name, value) in tool.mirrored_headers(arguments) {
            headers.extend(value.map(|value| (name, value)));
        }
    }
}

/// Hands the session every message of a stream on which no reply is awaited.
pub(crate) async fn relay(
    session: &Arc<Session>,
    events: &mut Events,
    origin: Option<u64>,
) -> Result<(), Error> {
    while let Some(event) = events.next().await? {
        if let Event::Message(message) = event {
            session.receive(message, origin);
        }
    }
    Ok(())
}

/// Reads the rest of a stream after its reply, so that its connection can be reused. Late messages
/// keep their origin, or they could be routed to another caller.
async fn linger(session: Arc<Session>, mut events: Events, id: u64) {
    let rest = timeout(LINGER, relay(&session, &mut events, Some(id)));
    session.ended.run_until_cancelled(rest).await;
}

async fn delete_when_ended(session: Arc<Session>) {
    session.ended.cancelled().await;
    let Link::Streamable(link) = &session.link else {
        return;
    };
    if session.is_forgotten() {
        return;
    }
    // A cancellation that came after the DELETE would meet an unknown session.
    session.flush().await;
    let mut request = link.endpoint.request(Method::DELETE, &link.endpoint.url);
    link.add_mcp_headers(&mut request, &session, "");
    let (endpoint, random) = (link.endpoint.clone(), session.context.wire.random.clone());
    if is_deleted(&endpoint, &request).await {
        return;
    }
    // Closing waits for the first try only.
    let retries = timeout(DELETE_RETRIED_FOR, async move {
        for failures in 0.. {
            sleep(DELETE_BACKOFF.wait(failures, random.number())).await;
            if is_deleted(&endpoint, &request).await {
                return;
            }
        }
    });
    let closing = session.context.wire.closing.clone();
    tokio::spawn(closing.run_until_cancelled_owned(retries));
}

/// Sends the DELETE. Returns `false` if it failed temporarily and is worth retrying.
async fn is_deleted(endpoint: &Endpoint, request: &HttpRequest) -> bool {
    let sent = Box::pin(endpoint.send_with_last_token(request.clone()));
    let is_final =
        |fault: Fault| fault.status == Some(501) || fault.failure.error.class() != Class::Transient;
    let outcome = timeout(DELETE_TIMEOUT, sent).await;
    outcome.is_ok_and(|outcome| outcome.err().is_none_or(is_final))
}
