//! What a supervisor keeps under its lock, and the status that is derived from it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::lifecycle::{Facts, Lifecycle, SignInProgress};
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{
    Class, Code, Error, ServerName, State as Shown, Status, Timestamp, Transport, until,
};
use mcpkeep_store::Key;
use mcpkeep_wire::ListKind;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::listing::RawLists;
use super::logged_state::LoggedState;
use super::{ActiveConnection, Intent, LastFailure, ServerListing, ServerSettings, Services};
use crate::env::Env;
use crate::events::{Event, EventKind};

/// A process that used a server for less than this is a passing command, and logs no end.
const MIN_LOGGED_USE: Duration = Duration::from_secs(60);

pub(super) struct State {
    pub lifecycle: Lifecycle,
    pub intent: Intent,
    /// The server is gone, or the manager is shutting down.
    pub stopped: bool,
    /// The current attempt, which goes on to monitor the connection that it made.
    pub task: Option<AbortOnDropHandle<()>>,
    pub timer: Option<(Timestamp, AbortOnDropHandle<()>)>,
    pub connection: Option<Arc<ActiveConnection>>,
    /// Replaced connections whose calls are still running.
    draining: Vec<Weak<ActiveConnection>>,
    pub listing: Arc<ServerListing>,
    /// The lists came from this process's connection, so those that others store are not taken.
    pub listed_here: bool,
    /// Somebody has needed the connection itself, and not only its lists.
    pub is_called_for: bool,
    /// How many callers wait for its attempt to end.
    pub waiting_callers: usize,
    /// The last line that a local server printed while starting.
    pub startup_output: Option<String>,
    pub checked_at: Option<Timestamp>,
    pub last_failure: Option<LastFailure>,
    /// When a watcher last looked at its status.
    pub watched_at: Option<Instant>,
    /// The state and error that were last logged as an event.
    pub logged: Option<LoggedState>,
    /// How many callers subscribe to each resource.
    pub subscriptions: HashMap<String, usize>,
}

impl State {
    pub fn new(name: &ServerName, intent: Intent, services: &Services) -> Self {
        Self {
            lifecycle: Lifecycle::new(intent.facts(), services.db.env.now()),
            listing: intent.listing(name, intent.cached_lists.clone(), &services.settings),
            intent,
            stopped: false,
            task: None,
            timer: None,
            connection: None,
            draining: Vec::new(),
            listed_here: false,
            is_called_for: false,
            waiting_callers: 0,
            startup_output: None,
            checked_at: None,
            last_failure: None,
            watched_at: None,
            logged: None,
            subscriptions: HashMap::new(),
        }
    }

    pub fn facts(&self) -> Facts {
        let mut facts = self.intent.facts();
        facts.enabled &= !self.stopped;
        facts
    }

    pub fn progress(&self) -> SignInProgress {
        let account = self.intent.account.as_ref();
        account.map_or(SignInProgress::None, |account| account.progress())
    }

    /// Whether it is a lazy server whose lists are known, and that has had no call.
    pub fn waits_for_call(&self) -> bool {
        let is_lazy = self.intent.row.as_ref().is_ok_and(|row| row.spec.lazy);
        is_lazy && self.listing.raw().is_some() && !self.is_called_for
    }

    fn current_failure(&self) -> Option<&LastFailure> {
        let identity = &self.lifecycle.facts().identity;
        (self.last_failure.as_ref()).filter(|failure| failure.identity == *identity)
    }

    /// Whether its last attempt or connection ended in a temporary failure.
    pub fn is_down(&self) -> bool {
        (self.current_failure()).is_some_and(|failure| failure.error.class() == Class::Transient)
    }

    pub fn is_busy(&self) -> bool {
        !self.lifecycle.is_settled()
            || !self.subscriptions.is_empty()
            || self
                .connection
                .as_ref()
                .is_some_and(|active| active.has_calls())
    }

    pub fn set_lists(
        &mut self,
        name: &ServerName,
        lists: Option<Arc<RawLists>>,
        settings: &ServerSettings,
    ) {
        self.listing = self.intent.listing(name, lists, settings);
    }

    /// Returns the intent that was replaced.
    pub fn replace_intent(
        &mut self,
        name: &ServerName,
        intent: Intent,
        settings: &ServerSettings,
    ) -> Intent {
        let lists_are_valid = self.intent.list_generation() == intent.list_generation();
        self.listed_here &= lists_are_valid;
        // Taking another process's lists just before our own arrive could announce one change twice.
        let lists = match lists_are_valid && (self.listed_here || self.lifecycle.is_connecting()) {
            true => self.listing.raw().cloned(),
            false => intent.cached_lists.clone(),
        };
        let before = std::mem::replace(&mut self.intent, intent);
        self.set_lists(name, lists, settings);
        before
    }

    pub fn disconnect(&mut self, env: &Env) {
        (self.task, self.startup_output) = (None, None);
        self.draining.retain(|active| active.upgrade().is_some());
        let mut closing = Vec::from_iter(self.connection.take());
        if self.lifecycle.facts().enabled {
            // A remote connection that is only being replaced may finish its calls. It closes when
            // the last of them drops it.
            let drains =
                closing.pop_if(|active| active.plan.remote.is_some() && active.has_calls());
            self.draining.extend(drains.as_ref().map(Arc::downgrade));
        } else {
            closing.extend(
                self.draining
                    .drain(..)
                    .filter_map(|active| active.upgrade()),
            );
        }
        for active in closing {
            env.spawn(async move { active.connection.close().await });
        }
    }

    /// Logs the state as an event, unless it was the last one logged. So a server that is down for a
    /// week makes one event.
    pub fn log(&mut self, server: &Key, services: &Services) {
        let (state, _) = self.lifecycle.state(SignInProgress::None);
        if state != Shown::Connecting {
            self.log_as(&state, server, services);
        }
    }

    /// Logs that this process no longer uses the server, which ends its period in the history.
    pub fn log_shutdown(&mut self, server: &Key, services: &Services) {
        let is_long =
            |logged: &LoggedState| until(logged.at, services.db.env.now()) >= MIN_LOGGED_USE;
        if self.logged.as_ref().is_some_and(is_long) {
            self.log_as(&Shown::Idle, server, services);
        }
    }

    fn log_as(&mut self, state: &Shown, server: &Key, services: &Services) {
        let now = services.db.env.now();
        let Some(logged) = LoggedState::next(self.logged.as_ref(), state, now) else {
            return;
        };
        self.logged = Some(logged);
        let message = match state.error() {
            Some(error) => format!("{state}: {error}"),
            None => state.to_string(),
        };
        tracing::info!(server = %server.name, "{message}");
        let mut event = Event::new(&services.db.env, EventKind::State, server, message);
        event.state = Some(state.to_string());
        services.events.queue(event.with_error(state.error()));
    }

    pub fn status(&self, name: &ServerName, key: &Key) -> Status {
        let (intent, listing) = (&self.intent, &self.listing);
        let (state, since) = self.lifecycle.state(self.progress());
        let state = match intent.rows() {
            Err(error) if state != Shown::Disabled => Shown::failed(error),
            _ => state,
        };
        let state = state.map_error(|error| intent.add_hint(error, key));
        let mut status = Status::new(name.clone(), state, since);
        let dialect = listing.raw().map(|lists| lists.dialect);
        if let Ok(row) = &intent.row {
            let declared = match row.spec.url {
                Some(_) => row.spec.transport,
                None => Transport::Stdio,
            };
            status.url = row.spec.display_url();
            status.command = row
                .spec
                .command
                .as_deref()
                .map(|command| excerpt(command, 500));
            status.transport = dialect.map_or(declared, |dialect| dialect.transport);
            status.source = row.source;
            status.managed = row.spec.managed;
        }
        let last_failure = self
            .current_failure()
            .filter(|_| status.state == Shown::Idle);
        status.last_error = last_failure.map(|it| intent.add_hint(it.error.clone(), key));
        let is_refused = match status
            .state
            .error()
            .or(status.last_error.as_ref())
            .map(Error::code)
        {
            Some(Code::NewTokenRejected) => true,
            // A provider vouches for a grant, whatever its holder may do here. Only the server can
            // vouch for a pasted token, and many refuse a wrong one with 400 or 403.
            Some(Code::Forbidden | Code::NotMcp) => {
                (intent.account.as_ref()).is_some_and(|it| it.has_pasted_token())
            }
            _ => false,
        };
        status.signed_in =
            intent.has_credentials() && !intent.are_credentials_rejected() && !is_refused;
        status.tool_count = listing.entries(ListKind::Tools).len();
        status.protocol_version = dialect.map(|dialect| dialect.revision.as_str());
        status.withheld = listing.withheld();
        status.warnings = listing.warnings().to_vec();
        status.checked_at = self.checked_at.or(last_failure.map(|failure| failure.at));
        status.progress = self.startup_output.clone();
        status
    }
}
