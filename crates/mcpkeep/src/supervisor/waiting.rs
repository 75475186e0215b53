//! Demanding a connection, and waiting a bounded time for the outcome.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::lifecycle::{Demand, Event, SignInProgress};
use mcpkeep_core::{Code, Error, Result, State, Status, until};
use mcpkeep_wire::ListKind;
use tokio::time::Instant;

use super::{Inner, Live, Supervisor};
use crate::advice::advise;

/// An attempt's steps each have a deadline. This covers those that follow the handshake.
const BEYOND_STARTUP: Duration = Duration::from_secs(90);

const STORE_TIMEOUT: Duration = Duration::from_secs(2);
const JUST_JOINED: Duration = Duration::from_secs(1);

impl Supervisor {
    async fn wait_until(&self, is_over: impl Fn(&Inner) -> bool) {
        let mut changes = self.changed.subscribe();
        while !is_over(&self.inner.lock()) {
            // The sender is our own, so it outlives this wait.
            let _ = changes.changed().await;
        }
    }

    pub fn is_settled(&self) -> bool {
        self.inner.lock().lifecycle.is_settled()
    }

    /// Unbounded, for callers that bring their own deadline.
    pub async fn settled(&self) {
        self.wait_until(|inner| inner.lifecycle.is_settled()).await;
    }

    /// Unbounded, for callers that bring their own deadline.
    pub async fn attempt_over(&self) {
        let is_exchanging =
            |inner: &Inner| inner.live.is_none() && inner.progress() == SignInProgress::Exchanging;
        self.wait_until(|inner| {
            inner.retired || !inner.lifecycle.is_connecting() && !is_exchanging(inner)
        })
        .await;
    }

    /// Waits until its children are gone, which is bounded, or until it is wanted again.
    pub async fn stopped(&self) {
        tokio::select! {
            () = self.children.wait() => {}
            () = self.wait_until(|inner| inner.lifecycle.facts().enabled) => {}
        }
    }

    /// The status once the attempt under way, if any, has ended.
    pub async fn outcome(self: &Arc<Self>) -> Status {
        let startup = self
            .intent()
            .row
            .map(|row| row.spec.startup_deadline())
            .unwrap_or_default();
        let _ = tokio::time::timeout(startup + BEYOND_STARTUP, self.attempt_over()).await;
        self.status()
    }

    /// Connects now, unless a person has to act first.
    pub async fn check(self: &Arc<Self>) -> Status {
        self.step(Event::Demanded(Demand::Now));
        self.outcome().await
    }

    /// Asks the live connection, if there is one, whether it still works and what tools it has.
    pub async fn probe(self: &Arc<Self>) {
        let Some(live) = self.live_now() else { return };
        let probing = async {
            live.connection.check().await?;
            self.relist(&live, ListKind::Tools).await
        };
        match probing.await {
            Ok(()) => {
                self.inner.lock().checked_at = Some(self.shared().now());
                self.announce();
            }
            Err(failure) => self.broke(&live, failure).await,
        }
    }

    /// Makes a real attempt unless it is ready, and a link if one is needed.
    pub async fn ask(self: &Arc<Self>) -> Status {
        if let Err(error) = self.forget_refused_call().await {
            tracing::debug!(server = %self.name, %error, "a refused call still stands");
        }
        self.attempt_with_link().await
    }

    async fn attempt_with_link(self: &Arc<Self>) -> Status {
        self.step(Event::Demanded(Demand::Ask));
        self.outcome().await
    }

    pub fn live_now(&self) -> Option<Arc<Live>> {
        self.inner.lock().live.clone()
    }

    /// The connection for a call, or why there is none, with a link if one would help.
    pub async fn live(self: &Arc<Self>) -> Result<Arc<Live>> {
        self.roster.presence.want();
        match self.live_now() {
            Some(live) => Ok(live),
            None => Box::pin(self.connect_for_call()).await,
        }
    }

    async fn connect_for_call(self: &Arc<Self>) -> Result<Arc<Live>> {
        // Another process may have finished a sign-in a moment ago.
        if let Some(account) = self.intent().account {
            let _ = tokio::time::timeout(STORE_TIMEOUT, account.reload()).await;
        }
        let shared = self.shared();
        let leaves_time = |status: &Status| {
            let is_far = |end| until(shared.now(), end) > shared.settings.shortest_link_life();
            let link = status.state.link();
            link.is_some_and(|link| link.expires_at().is_none_or(is_far))
        };
        let mut status = self.status();
        if !leaves_time(&status) && !matches!(status.state, State::NeedsAuth { .. }) {
            status = self.check_for_call().await;
        }
        if !leaves_time(&status) && matches!(status.state, State::NeedsAuth { .. }) {
            status = self.attempt_with_link().await;
        }
        self.live_now().ok_or_else(|| self.why_not(&status))
    }

    /// An attempt that fails just as the call joins it may have met an outage that is now over.
    async fn check_for_call(self: &Arc<Self>) -> Status {
        let (joined, came) = (self.inner.lock().lifecycle.is_connecting(), Instant::now());
        let status = self.check().await;
        let may_be_stale = joined && came.elapsed() < JUST_JOINED;
        match &status.state {
            State::Retrying { error, .. } if may_be_stale && error.retry_after().is_none() => {
                self.check().await
            }
            _ => status,
        }
    }

    /// The status, unless a removal or shutdown has overtaken whoever asked for it.
    pub fn unless_retired(&self, status: Status) -> Result<Status> {
        let is_retired = self.inner.lock().retired;
        if is_retired {
            Err(self.why_not(&status))
        } else {
            Ok(status)
        }
    }

    /// The error of a call to a server in this state.
    pub fn why_not(&self, status: &Status) -> Error {
        if self.inner.lock().retired {
            let closing = self.shared().closing.is_cancelled();
            return if closing {
                crate::shared::closed()
            } else {
                self.roster.unknown(self.name.as_str())
            };
        }
        let error = match (&status.state, status.state.error()) {
            (_, Some(error)) => error.clone(),
            (State::Disabled, _) => Error::new(Code::Disabled, "it is disabled"),
            _ => Error::new(Code::NotReady, "it is still connecting"),
        };
        let error = advise(error.context(&self.name), &self.key);
        match status.state.link() {
            Some(link) => error.with_auth_url(link.url()),
            None => error,
        }
    }
}
