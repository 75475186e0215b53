//! Routing each message from the server to its call. Nothing here waits, so a slow caller cannot
//! block a transport that others share.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use mcpkeep_core::{Code, Result};

use super::outgoing::Kind;
use super::unreadable::Unreadable;
use super::{Inbox, Reply, Session};
use crate::failure::too_large;
use crate::shared::{self, Report};
use crate::transport::{Delivery, Link};
use crate::{
    Event, Failure, Frame, Json, ListKind, LogLevel, Malformed, Message, Notification, Object,
    RpcError, meta, tasks,
};

/// One of our ids, which some servers send back as a string.
fn our_id(id: &Json) -> Option<u64> {
    id.as_str().trim_matches('"').parse().ok()
}

impl Session {
    /// Routes a frame, and returns whether it was JSON-RPC. `origin` is the request whose HTTP
    /// response carried it.
    pub fn receive(self: &Arc<Self>, frame: Bytes, origin: Option<u64>) -> bool {
        self.route(frame.clone(), origin) || self.salvage(&frame, origin)
    }

    fn route(self: &Arc<Self>, frame: Bytes, origin: Option<u64>) -> bool {
        let size = frame.len();
        let mut understood = false;
        Frame::for_each(frame, |message| {
            understood |= message.is_ok();
            match message {
                Ok(Message::Response { id, result }) => {
                    let id = id.as_ref().map_or(origin, our_id);
                    self.settle(id, Ok(result));
                }
                Ok(Message::Request { id, method, params }) => {
                    self.on_request(id, method, params, origin);
                }
                Ok(Message::Notification(notice)) => self.on_notification(notice, origin, size),
                Err(malformed) => understood |= self.on_malformed(malformed),
            }
        });
        understood
    }

    /// Reads a frame that is not UTF-8 as other clients do, with U+FFFD. A reply that cannot be read
    /// even so fails its request, which would otherwise wait until its deadline.
    #[cold]
    fn salvage(self: &Arc<Self>, frame: &[u8], origin: Option<u64>) -> bool {
        if let Cow::Owned(text) = String::from_utf8_lossy(frame)
            && self.route(text.into(), origin)
        {
            return true;
        }
        if self.negotiated.get().is_some()
            && let Some(reply) = Unreadable::recognise(frame)
        {
            let failure = Failure::new(Code::Protocol, "the reply is malformed: not JSON");
            self.settle(
                reply.id.or(origin).or_else(|| self.only_request()),
                Err(failure),
            );
        }
        false
    }

    /// The request that waits for a reply, if there is exactly one.
    fn only_request(&self) -> Option<u64> {
        let waiting = self.waiting.lock();
        let mut ids = waiting.iter().filter(|(_, it)| it.kind != Kind::Listen);
        ids.next()
            .filter(|_| ids.next().is_none())
            .map(|(id, _)| *id)
    }

    /// Fails the one request that an oversized message belongs to, given the message's outline. If
    /// that does not say which, the error is for the whole session.
    pub fn refuse_oversized(self: &Arc<Self>, outline: Bytes) -> Result<()> {
        let error = too_large(
            "a message from the server",
            self.context.wire.max_message_bytes,
        );
        match Message::parse(outline) {
            Ok(Message::Response { id: Some(id), .. })
            | Err(Malformed {
                id: Some(id),
                is_response: true,
                ..
            }) => {
                self.settle(our_id(&id), Err(error.into()));
            }
            Ok(Message::Request { id, .. }) => {
                self.respond(
                    id,
                    Err(RpcError::new(RpcError::INVALID_REQUEST, error.message())),
                );
            }
            Ok(Message::Notification(_)) => {}
            _ => return Err(error),
        }
        Ok(())
    }

    fn settle(&self, id: Option<u64>, outcome: Result<Reply, Failure>) {
        let waiting = id.and_then(|id| self.waiting.lock().remove(&id));
        if let Some(waiting) = waiting {
            self.has_replied
                .store(self.negotiated.get().is_some(), Ordering::Relaxed);
            if let (Kind::Task, Some(id), Some(inbox), Ok(Ok(result))) =
                (waiting.kind, id, &waiting.inbox, &outcome)
            {
                self.task_progress.add(id, result, inbox);
            }
            let _ = waiting.reply.send(outcome);
        }
    }

    /// Says whether the message was of use after all.
    fn on_malformed(&self, malformed: Malformed) -> bool {
        if !malformed.is_response {
            return false;
        }
        let id = malformed.id.as_ref().and_then(our_id);
        let is_listing = |id| {
            self.waiting
                .lock()
                .get(&id)
                .is_some_and(|it| it.kind == Kind::List)
        };
        // Each item of a list is checked by itself, so one that is over a limit costs no other.
        if let Some(page) = malformed.result.filter(|_| id.is_some_and(is_listing)) {
            self.settle(id, Ok(Ok(page)));
            return true;
        }
        let message = format!("the reply is malformed: {}", malformed.error.message);
        self.settle(id, Err(Failure::new(Code::Protocol, message)));
        false
    }

    fn inbox_of(&self, id: u64) -> Option<Arc<Inbox>> {
        self.waiting.lock().get(&id)?.inbox.clone()
    }

    /// The call whose stream carried a message. Failing that, a call of the session's only caller.
    pub(super) fn recipient(
        &self,
        origin: Option<u64>,
        fits: impl Fn(&Inbox) -> bool,
    ) -> Option<Arc<Inbox>> {
        match origin {
            Some(id) => self.inbox_of(id),
            None => self.calls.of_only_caller(fits),
        }
    }

    fn on_notification(&self, mut notice: Notification, origin: Option<u64>, size: usize) {
        let subscription = take_subscription_id(&mut notice.params);
        let recipient = match notice.method.as_str() {
            "notifications/progress" => {
                let Some(of_task) = self.on_progress(notice, size) else {
                    return;
                };
                notice = of_task;
                origin.and_then(|id| self.inbox_of(id))
            }
            "notifications/cancelled" => return self.on_cancelled(&notice.params),
            "notifications/subscriptions/acknowledged" => {
                return self.acknowledge(subscription.or(origin), notice, size);
            }
            "notifications/message" => {
                let level = notice.params.string("level");
                let level = level.as_deref().and_then(LogLevel::parse);
                let data = notice.params.get("data").cloned().unwrap_or(Json::NULL);
                let words = data.string().unwrap_or(data.as_str().into());
                self.log(level.unwrap_or(LogLevel::INFO).as_str(), words.as_bytes());
                match self.recipient(origin, |inbox| inbox.wants_log(level)) {
                    Some(inbox) if !inbox.wants_log(level) => return,
                    recipient => recipient,
                }
            }
            "notifications/resources/updated" => None,
            shared::REPORT if matches!(&self.link, Link::Pipe(pipe) if pipe.is_shared) => {
                return match notice.params.to_json().decode() {
                    Ok(Report::Stderr(text)) => self.log("stderr", text.as_bytes()),
                    Ok(Report::Stdout(text)) => self.log("stdout", text.as_bytes()),
                    Ok(Report::RequestFailed(id, error)) => {
                        self.settle(our_id(&id), Err(error.into()))
                    }
                    Ok(Report::NotSent(id, error)) => {
                        let unsent = our_id(&id)
                            .and_then(|id| Some(self.waiting.lock().get(&id)?.delivery.clone()));
                        unsent.inspect(Delivery::refuse);
                        self.fail(error.into());
                    }
                    Ok(Report::Failed(error)) | Err(error) => self.fail(error.into()),
                };
            }
            method if ListKind::ALL.iter().any(|k| k.changed_method() == method) => {
                // Each session may have its own lists, so list from the one that announced a
                // change.
                *self.context.list_source.lock() = Some(self.client());
                let changed = |kind: &ListKind| kind.changed_method() == method;
                for kind in ListKind::ALL.into_iter().filter(changed) {
                    self.context.emit(Event::ListChanged(kind));
                }
                return;
            }
            "notifications/elicitation/complete" | tasks::STATUS => {
                origin.and_then(|id| self.inbox_of(id))
            }
            _ => match subscription.or(origin) {
                Some(id) => self.inbox_of(id),
                None => {
                    let inbox = self.calls.of_only_caller(|inbox| inbox.is_transparent);
                    inbox.filter(|inbox| inbox.is_transparent)
                }
            },
        };
        match recipient {
            Some(inbox) => inbox.notify(notice, size),
            None => self.context.emit(Event::Notification(notice)),
        }
    }

    /// Returns the notification if it is for a caller that follows a task by itself.
    fn on_progress(&self, notice: Notification, size: usize) -> Option<Notification> {
        let token = notice.params.get(meta::PROGRESS_TOKEN).and_then(our_id)?;
        // A broker sends a task's progress to all its clients, whose tokens may coincide.
        let is_broadcast = matches!(&self.link, Link::Pipe(pipe) if pipe.is_shared)
            && tasks::related(&notice.params).is_some();
        let Some(inbox) = self.inbox_of(token).filter(|_| !is_broadcast) else {
            return self.task_progress.route(token, notice, size);
        };
        inbox.progress(notice, size);
        None
    }

    fn acknowledge(&self, id: Option<u64>, notice: Notification, size: usize) {
        let waiter = id.and_then(|id| self.waiting.lock().get_mut(&id)?.acknowledged.take());
        if let Some(waiter) = waiter {
            let _ = waiter.send(notice.params);
        } else if let Some(inbox) = id.and_then(|id| self.inbox_of(id)) {
            inbox.notify(notice, size);
        }
    }

    /// A stateless server cancels only our subscriptions, and an older one only its own requests.
    fn on_cancelled(&self, params: &Object) {
        let Some(id) = params.get("requestId") else {
            return;
        };
        if !self.is_stateless() {
            self.server_requests.lock().remove(id);
        } else if let Some(id) = our_id(id) {
            self.waiting.lock().remove(&id);
        }
    }
}

/// Removes the subscription id, which means nothing to whoever the notification is relayed to.
fn take_subscription_id(params: &mut Object) -> Option<u64> {
    let mut fields = params.object("_meta")?;
    let id = fields.remove(meta::SUBSCRIPTION_ID)?;
    if fields.is_empty() {
        params.remove("_meta");
    } else {
        params.set("_meta", fields.to_json());
    }
    our_id(&id)
}
