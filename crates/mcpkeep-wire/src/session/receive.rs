//! Deciding whom each message from the server is for. Nothing here waits, so no consumer can hold
//! up a channel that others share.

use std::sync::Arc;

use bytes::Bytes;
use mcpkeep_core::Code;

use super::{Inbox, Reply, Session};
use crate::{
    Event, Failure, Frame, Json, ListKind, LogLevel, Malformed, Message, Notification, Object, meta,
};

/// One of our ids, which some servers send back as a string.
fn our_id(id: &Json) -> Option<u64> {
    id.as_str().trim_matches('"').parse().ok()
}

impl Session {
    /// `origin` is the request whose HTTP response carried it. False if it is not JSON-RPC.
    pub fn receive(self: &Arc<Self>, frame: Bytes, origin: Option<u64>) -> bool {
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
                Err(malformed) => self.on_malformed(malformed),
            }
        });
        understood
    }

    fn settle(&self, id: Option<u64>, outcome: Result<Reply, Failure>) {
        let waiting = id.and_then(|id| self.waiting.lock().remove(&id));
        if let Some(waiting) = waiting {
            let _ = waiting.reply.send(outcome);
        }
    }

    fn on_malformed(&self, malformed: Malformed) {
        if malformed.is_response {
            let message = format!("the reply is malformed: {}", malformed.error.message);
            let failure = Failure::new(Code::Protocol, message);
            self.settle(malformed.id.as_ref().and_then(our_id), Err(failure));
        }
    }

    fn inbox_of(&self, id: u64) -> Option<Arc<Inbox>> {
        self.waiting.lock().get(&id)?.inbox.clone()
    }

    /// The call whose stream carried a message, else a fitting one of the only caller.
    pub(super) fn addressee(
        &self,
        origin: Option<u64>,
        fits: impl Fn(&Inbox) -> bool,
    ) -> Option<Arc<Inbox>> {
        match origin {
            Some(id) => self.inbox_of(id),
            None => self.audience.of_only_caller(fits),
        }
    }

    fn on_notification(&self, mut notice: Notification, origin: Option<u64>, size: usize) {
        let subscription = take_subscription_id(&mut notice.params);
        let addressee = match notice.method.as_str() {
            "notifications/progress" => {
                let id = notice.params.get(meta::PROGRESS_TOKEN).and_then(our_id);
                if let Some(inbox) = id.and_then(|id| self.inbox_of(id)) {
                    inbox.progress(notice, size);
                }
                return;
            }
            "notifications/cancelled" => return self.on_cancelled(&notice.params),
            "notifications/subscriptions/acknowledged" => {
                return self.acknowledge(subscription.or(origin), notice.params);
            }
            "notifications/message" => {
                let level = notice.params.string("level");
                let level = level.as_deref().and_then(LogLevel::parse);
                match self.addressee(origin, |inbox| inbox.wants_log(level)) {
                    Some(inbox) if !inbox.wants_log(level) => return,
                    addressee => addressee,
                }
            }
            "notifications/resources/updated" => None,
            method if ListKind::ALL.iter().any(|k| k.changed_method() == method) => {
                // Sessions need not share their lists, least of all when each is a process.
                *self.context.lister.lock() = Some(self.capabilities);
                let changed = |kind: &ListKind| kind.changed_method() == method;
                for kind in ListKind::ALL.into_iter().filter(changed) {
                    self.context.emit(Event::ListChanged(kind));
                }
                return;
            }
            _ => origin.and_then(|id| self.inbox_of(id)),
        };
        match addressee {
            Some(inbox) => inbox.notify(notice, size),
            None => self.context.emit(Event::Notification(notice)),
        }
    }

    fn acknowledge(&self, id: Option<u64>, params: Object) {
        let waiter = id.and_then(|id| self.waiting.lock().get_mut(&id)?.acknowledged.take());
        if let Some(waiter) = waiter {
            let _ = waiter.send(params);
        }
    }

    /// A stateless server cancels only our subscriptions, and an older one only its own questions.
    fn on_cancelled(&self, params: &Object) {
        let Some(id) = params.get("requestId") else {
            return;
        };
        if !self.is_stateless() {
            self.questions.lock().remove(id);
        } else if let Some(id) = our_id(id) {
            self.waiting.lock().remove(&id);
        }
    }
}

/// The id belongs to our hop, and would mislead whoever the notification is passed on to.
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
