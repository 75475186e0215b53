//! Sending one request once, and waiting for its reply.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use mcpkeep_core::Code;
use tokio::sync::oneshot;

use super::inbox::remove_call;
use super::{Inbox, Reply, Session, Waiting};
use crate::protocol::encode_call;
use crate::transport::{Delivery, Fault, Link, On401};
use crate::{Capabilities, Failure, Item, Json, ListKind, Notification, Object, meta};

pub(crate) const LISTEN: &str = "subscriptions/listen";

/// The requests whose replies need special treatment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    List,
    Listen,
    /// It asks for a task of revision 2025-11-25.
    Task,
    Other,
}

pub(crate) struct Outgoing<'a> {
    pub method: &'a str,
    pub params: Object,
    pub tool: Option<&'a Item>,
    /// For a stateless server, in place of the session's.
    pub capabilities: Option<&'a Capabilities>,
    /// Where progress, logs and the server's requests go. mcpkeep's own requests have none.
    pub inbox: Option<&'a Arc<Inbox>>,
    pub delivery: Delivery,
    pub on_401: On401,
    /// Receives the acknowledgement of a `subscriptions/listen`.
    pub acknowledged: Option<oneshot::Sender<Object>>,
}

impl<'a> Outgoing<'a> {
    pub fn new(method: &'a str, params: Object, on_401: On401) -> Self {
        Self {
            method,
            params,
            tool: None,
            capabilities: None,
            inbox: None,
            delivery: Delivery::default(),
            on_401,
            acknowledged: None,
        }
    }

    fn kind(&self) -> Kind {
        match self.method {
            LISTEN => Kind::Listen,
            method if ListKind::fetched_by(method).is_some() => Kind::List,
            _ if self.params.get("task").is_some() => Kind::Task,
            _ => Kind::Other,
        }
    }
}

/// When dropped, forgets the request, and cancels it on the server if it was abandoned.
struct InFlight<'a> {
    session: &'a Arc<Session>,
    id: u64,
    delivery: &'a Delivery,
    cancel: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let unanswered = remove_call(&mut self.session.waiting.lock(), self.id);
        if unanswered.is_some() && self.cancel && self.delivery.withdraw() {
            let params = Object::new().with("requestId", Json::of(&self.id));
            let cancelled = Notification::new("notifications/cancelled", params);
            self.session.notify_later(cancelled.into());
        }
    }
}

impl Session {
    /// Sends a request and waits for its reply, with no deadline. Dropping this cancels the
    /// request.
    pub async fn request(self: &Arc<Self>, mut outgoing: Outgoing<'_>) -> Result<Reply, Fault> {
        let id = self.context.next_id();
        let message = self.encode(id, &mut outgoing);
        let (reply, mut replied) = oneshot::channel();
        let waiting = Waiting {
            reply,
            inbox: outgoing.inbox.cloned(),
            delivery: outgoing.delivery.clone(),
            acknowledged: outgoing.acknowledged.take(),
            kind: outgoing.kind(),
        };
        self.waiting.lock().insert(id, waiting);
        // A stateless HTTP server takes a closed stream as the cancellation.
        let hangs_up = matches!(self.link, Link::Streamable(_)) && self.is_stateless();
        let mut in_flight = InFlight {
            session: self,
            id,
            delivery: &outgoing.delivery,
            cancel: self.negotiated.get().is_some() && !hangs_up,
        };
        let mut sending = pin!(self.send(id, message, &outgoing));
        let (mut ended, mut is_sent) = (pin!(self.ended.cancelled()), false);
        let outcome = loop {
            break tokio::select! {
                biased;
                reply = &mut replied => reply.unwrap_or_else(|_| Err(dropped())).map_err(Fault::from),
                () = &mut ended => Err(self.cause().into()),
                sent = &mut sending, if !is_sent => match sent {
                    Err(fault) => Err(fault),
                    // Over HTTP the reply is here by now, and needs no further turn of the task.
                    Ok(()) => {
                        is_sent = true;
                        continue;
                    }
                },
            };
        };
        in_flight.cancel = false;
        outcome
    }

    /// Sends a request in the background, and ignores its reply.
    pub fn request_later(
        self: &Arc<Self>,
        method: &'static str,
        params: Object,
        client: Capabilities,
    ) {
        let session = self.clone();
        self.in_background(async move {
            let mut outgoing = Outgoing::new(method, params, session.usual_on_401());
            outgoing.capabilities = Some(&client);
            let id = session.context.next_id();
            let message = session.encode(id, &mut outgoing);
            session.send(id, message, &outgoing).await
        });
    }

    async fn send(
        self: &Arc<Self>,
        id: u64,
        message: Bytes,
        outgoing: &Outgoing<'_>,
    ) -> Result<(), Fault> {
        match &self.link {
            Link::Pipe(pipe) => pipe.send(message, &outgoing.delivery).await,
            Link::Streamable(link) => link.request(self, id, message, outgoing).await?,
            Link::LegacySse(link) => {
                let on_401 = outgoing.on_401.clone();
                Box::pin(link.send(message, on_401, &outgoing.delivery)).await?;
            }
        }
        Ok(())
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        self.waiting.lock().contains_key(&id)
    }

    fn encode(&self, id: u64, outgoing: &mut Outgoing<'_>) -> Bytes {
        let id = Json::of(&id);
        self.write_meta(&id, outgoing);
        encode_call(Some(&id), outgoing.method, &outgoing.params)
    }

    /// Replaces the protocol's keys in the caller's `_meta` with this session's own. The request's
    /// id is also its progress token.
    fn write_meta(&self, id: &Json, outgoing: &mut Outgoing<'_>) {
        let mut fields = outgoing.params.object("_meta").unwrap_or_default();
        let given = fields.len();
        fields.retain(|key, _| !meta::is_envelope(key));
        if outgoing.inbox.is_some_and(|inbox| inbox.wants_progress)
            || fields.get(meta::PROGRESS_TOKEN).is_some()
        {
            fields.set_known(meta::PROGRESS_TOKEN, id.clone());
        }
        let revision = self.revision_for(outgoing.method);
        if let Some(revision) = revision.filter(|revision| revision.is_stateless()) {
            let capabilities = outgoing.capabilities.unwrap_or(&self.capabilities);
            fields.set_known(meta::PROTOCOL_VERSION, Json::of(&revision));
            fields.set_known(
                meta::CLIENT_INFO,
                self.context.wire.client_name.info.clone(),
            );
            fields.set_known(meta::CLIENT_CAPABILITIES, capabilities.to_json());
            if let Some(level) = outgoing.inbox.and_then(|inbox| inbox.log_level) {
                fields.set_known(meta::LOG_LEVEL, Json::of(level.as_str()));
            }
        }
        if !fields.is_empty() {
            outgoing.params.set_known("_meta", fields.to_json());
        } else if given > 0 {
            outgoing.params.remove("_meta");
        }
    }
}

fn dropped() -> Failure {
    Failure::new(Code::ConnectionLost, "the server ended the request")
}
