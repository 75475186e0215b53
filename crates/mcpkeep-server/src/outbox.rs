//! The way to a host, for everything but a reply.

use bytes::Bytes;
use mcpkeep::protocol::Message;
use tokio::sync::mpsc;

/// Few, since a message may be large. A sender that waits stops reading from its server.
const CAPACITY: usize = 8;

#[derive(Clone)]
pub(crate) struct Outbox(mpsc::Sender<Bytes>);

impl Outbox {
    /// With the encoded messages, for a transport to write.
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
