//! The MCP clients that an agent is served to: what they can answer, and the way to them for
//! messages that belong to no call.

use std::sync::{Arc, OnceLock};

use mcpkeep_core::ServerName;
use mcpkeep_wire::{Capabilities, Notification, ServerRequest};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, broadcast, mpsc};

use super::Supervisor;
use super::elicitation::{self, ElicitationHandler};
use crate::events::LogLine;

const MAX_QUEUED_NOTIFICATIONS: usize = 256;
const MAX_QUEUED_LOG_BATCHES: usize = 256;
const MAX_QUEUED_REQUESTS: usize = 32;

type FromServer<T> = (ServerName, T);

pub(crate) struct Host {
    /// Set if this process serves the agent to a single client.
    only_client: Mutex<Option<(Capabilities, mpsc::Sender<FromServer<ServerRequest>>)>>,
    /// What the latest of several clients can answer.
    expected: Mutex<Capabilities>,
    notifications: OnceLock<broadcast::Sender<FromServer<Notification>>>,
    log_lines: OnceLock<broadcast::Sender<FromServer<Vec<LogLine>>>>,
    handler: Option<Arc<dyn ElicitationHandler>>,
    handler_permits: Arc<Semaphore>,
}

impl Host {
    pub fn new(handler: Option<Arc<dyn ElicitationHandler>>) -> Self {
        Self {
            only_client: Mutex::default(),
            expected: Mutex::default(),
            notifications: OnceLock::new(),
            log_lines: OnceLock::new(),
            handler,
            handler_permits: Arc::new(Semaphore::new(elicitation::MAX_OPEN)),
        }
    }

    pub fn set_only_client(
        &self,
        capabilities: Capabilities,
    ) -> mpsc::Receiver<FromServer<ServerRequest>> {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_REQUESTS);
        *self.only_client.lock() = Some((capabilities, sender));
        receiver
    }

    pub fn expect(&self, capabilities: Capabilities) {
        *self.expected.lock() = capabilities;
    }

    pub fn notifications(&self) -> broadcast::Receiver<FromServer<Notification>> {
        let create = || broadcast::Sender::new(MAX_QUEUED_NOTIFICATIONS);
        self.notifications.get_or_init(create).subscribe()
    }

    pub fn log_lines(&self) -> broadcast::Receiver<FromServer<Vec<LogLine>>> {
        let create = || broadcast::Sender::new(MAX_QUEUED_LOG_BATCHES);
        self.log_lines.get_or_init(create).subscribe()
    }

    pub(super) fn log(&self, server: &ServerName, lines: &[LogLine]) {
        if let Some(sender) = self.log_lines.get() {
            let _ = sender.send((server.clone(), lines.to_vec()));
        }
    }

    pub fn is_listening(&self) -> bool {
        matches!(&*self.only_client.lock(), Some((_, requests)) if !requests.is_closed())
            || self
                .notifications
                .get()
                .is_some_and(|sender| sender.receiver_count() > 0)
    }

    /// What a new connection declares to its server.
    pub fn capabilities(&self) -> Capabilities {
        let only = self
            .only_client
            .lock()
            .as_ref()
            .map(|client| client.0.clone());
        self.with_handler(&only.unwrap_or_else(|| self.expected.lock().clone()))
    }

    /// A caller's capabilities, with those of the program's elicitation handler.
    pub fn with_handler(&self, callers: &Capabilities) -> Capabilities {
        match self.handler {
            Some(_) => callers.union(&elicitation::capabilities()),
            None => callers.clone(),
        }
    }

    pub(super) fn notify(&self, server: &ServerName, notification: Notification) {
        if let Some(sender) = self.notifications.get() {
            let _ = sender.send((server.clone(), notification));
        }
    }

    /// Passes a request to the only client, or else to the handler. Dropping it refuses it.
    pub(super) fn route(&self, from: &Arc<Supervisor>, request: ServerRequest) {
        if let Some((capabilities, requests)) = &*self.only_client.lock()
            && !requests.is_closed()
            && capabilities.can_answer(&request.method, &request.params)
        {
            let _ = requests.try_send((from.name.clone(), request));
        } else if let Ok(permit) = self.handler_permits.clone().try_acquire_owned()
            && let Some(answering) = elicitation::answer(from, request)
        {
            from.env().spawn_until_closed(async move {
                answering.await;
                drop(permit);
            });
        }
    }
}
