//! The queue for notifications and requests to a host.

use bytes::Bytes;
use mcpkeep::Result;
use mcpkeep::protocol::Message;
use mcpkeep_wire::{Budget, Resource};
use tokio::sync::mpsc;

/// Small, since a message may be large. While it is full, the sender stops reading from its server.
const CAPACITY: usize = 8;

#[derive(Clone)]
pub(crate) struct Outbox {
    sender: mpsc::Sender<Bytes>,
    budget: Budget,
}

impl Outbox {
    /// Also returns the receiver from which a transport takes the encoded messages.
    pub fn new(budget: Budget) -> (Self, mpsc::Receiver<Bytes>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self { sender, budget }, receiver)
    }

    /// Waits for room. False if the host can no longer be reached this way.
    ///
    /// One notification may go to each of a tenant's streams, so one that does not fit its budget is
    /// dropped.
    pub async fn send(&self, message: impl Into<Message>) -> bool {
        let message = message.into();
        let is_optional = matches!(message, Message::Notification(_));
        let held = self.hold(message.encode(), is_optional);
        drop(message);
        match held {
            Ok(text) => self.sender.send(text).await.is_ok(),
            Err(_) => !self.sender.is_closed(),
        }
    }

    pub async fn send_encoded(&self, message: Bytes) -> bool {
        self.sender.send(self.charge(message)).await.is_ok()
    }

    /// Counts a message against the tenant until it is dropped. Only an optional one is refused.
    pub fn hold(&self, text: Bytes, is_optional: bool) -> Result<Bytes> {
        if is_optional && text.len() > Budget::UNCOUNTED_BYTES {
            self.budget.require(Resource::Replies, text.len())?;
        }
        Ok(self.charge(text))
    }

    fn charge(&self, text: Bytes) -> Bytes {
        match text.len() > Budget::UNCOUNTED_BYTES {
            true => self.budget.charge(Resource::Replies, 0).attach(text),
            false => text,
        }
    }
}
