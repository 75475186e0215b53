//! What an MCP endpoint needs beyond calls: messages that servers send of their own accord.

use std::fmt;

use futures_util::future::join_all;
use mcpkeep_core::{Result, ServerName};
use mcpkeep_wire::{Capabilities, Notification, RpcError, ServerRequest};
use tokio::sync::{broadcast, mpsc};

use super::Agent;
use crate::advice::advise;
use crate::roster::Host;
use crate::supervisor::Follower;

const NOTIFICATION_BACKLOG: usize = 256;
const QUESTION_BACKLOG: usize = 32;

/// Notifications that belong to no call, such as resource updates and logs.
#[derive(Debug)]
pub struct Notifications(broadcast::Receiver<(ServerName, Notification)>);

impl Notifications {
    /// The next one, and who sent it. A reader that falls behind loses the oldest.
    pub async fn next(&mut self) -> Option<(ServerName, Notification)> {
        loop {
            match self.0.recv().await {
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                received => return received.ok(),
            }
        }
    }
}

/// Questions that belong to no call, such as a server's first request for roots.
pub struct Questions(mpsc::Receiver<(ServerName, ServerRequest)>);

impl Questions {
    /// The next one, and who asks. `None` once another host has been set.
    pub async fn next(&mut self) -> Option<(ServerName, ServerRequest)> {
        self.0.recv().await
    }
}

impl fmt::Debug for Questions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Questions")
    }
}

/// Keeps a resource's updates coming, across reconnects, until it is dropped.
pub struct Subscription(Follower);

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("server", &self.0.supervisor.name)
            .field("uri", &self.0.uri)
            .finish()
    }
}

impl Agent {
    /// Says that this process serves the agent to one MCP client only.
    ///
    /// Connections made from now on declare its capabilities, so that its calls need no second MCP
    /// session or child.
    pub fn set_host(&self, capabilities: Capabilities) -> Questions {
        let (questions, receiver) = mpsc::channel(QUESTION_BACKLOG);
        *self.roster.host.lock() = Some(Host {
            capabilities,
            questions,
        });
        Questions(receiver)
    }

    /// Says that a client with these capabilities has arrived, where there may be several.
    ///
    /// Connections made from now on declare them, so that they list the tools that this client would
    /// see, and its calls need no second MCP session or child.
    pub fn expect_callers(&self, capabilities: Capabilities) {
        *self.roster.expected.lock() = capabilities;
    }

    /// Listens to all of the agent's servers from now on.
    pub fn notifications(&self) -> Notifications {
        Notifications(
            self.roster
                .notifications
                .get_or_init(|| broadcast::Sender::new(NOTIFICATION_BACKLOG))
                .subscribe(),
        )
    }

    /// Asks a server for a resource's updates, which arrive in [`Agent::notifications`]. The inner
    /// error is the server's own refusal.
    pub async fn subscribe(
        &self,
        server: &str,
        uri: &str,
    ) -> Result<Result<Subscription, RpcError>> {
        let supervisor = self.roster.get(server).await?;
        let accepted = supervisor
            .subscribe(uri)
            .await
            .map_err(|error| advise(error, &supervisor.key))?;
        Ok(accepted.map(Subscription))
    }

    /// Tells the connected servers that were offered roots that these have changed.
    pub async fn roots_changed(&self) {
        let connected: Vec<_> = self
            .roster
            .known()
            .iter()
            .filter_map(|supervisor| supervisor.live_now())
            .collect();
        join_all(connected.iter().map(|live| live.connection.roots_changed())).await;
    }
}
