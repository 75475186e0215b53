//! The queue for notifications and requests to a host.

use bytes::Bytes;
use mcpkeep::protocol::Message;
use tokio::sync::mpsc;

/// Small, since a message may be large. While it is full, the sender stops reading from its server.
const CAPACITY: usize = 8;

#[derive(Clone)]
pub(crate) struct Outbox(mpsc::Sender<Bytes>);

impl Outbox {
    /// Also returns the receiver from which a transport takes the encoded messages.
    pub fn new() -> (Self, mpsc::Receiver<Bytes>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    /// Waits for room. False if the host can no longer be reached this way.
    pub async fn send(&self, message: impl Into<Message>) -> bool {
        self.send_encoded(message.into().encode()).await
    }

    pub async fn send_encoded(&self, message: Bytes) -> bool {
        self.0.send(message).await.is_ok()
    }
}
