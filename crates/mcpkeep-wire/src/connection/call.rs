//! Running one request: its deadline, its `input_required` rounds, and when it may be retried.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpkeep_core::Code;
use tokio::time::sleep;

use super::slot::{ExpirySign, SessionSlot};
use super::{Shared, input_required, logging, negotiate, roots, tasks};
use crate::session::{Inbox, LISTEN, Outgoing, Reply, SessionHandle};
use crate::tasks::Support;
use crate::transport::{Delivery, Fault, On401};
use crate::{Failure, Request, RpcError, mirror};

pub(super) struct Call {
    request: Request,
    /// `None` for mcpkeep's own requests, such as listings. Those are always safe to repeat.
    inbox: Option<Arc<Inbox>>,
    delivery: Delivery,
    earlier_round_ran: bool,
}

impl Call {
    pub fn new(request: Request, inbox: Option<Arc<Inbox>>) -> Self {
        Self {
            request,
            inbox,
            delivery: Delivery::default(),
            earlier_round_ran: false,
        }
    }

    pub async fn run(&mut self, shared: &Shared) -> Result<Reply, Failure> {
        let (inbox, deadline) = (self.inbox.clone(), self.request.deadline);
        let expired = async {
            match &inbox {
                Some(inbox) => return inbox.expired(deadline).await,
                None => sleep(deadline).await,
            }
            deadline
        };
        let outcome = {
            // `select!` would copy this large future twice.
            let rounds = pin!(self.rounds(shared));
            tokio::select! {
                biased;
                outcome = rounds => outcome,
                waited = expired => Err(timed_out(waited)),
            }
        };
        outcome.map_err(|failure| Failure {
            refused: !self.delivery.withdraw() && !self.earlier_round_ran,
            ..failure
        })
    }

    async fn rounds(&mut self, shared: &Shared) -> Result<Reply, Failure> {
        refuse_ambiguous_name(&self.request)?;
        let mut slot = shared
            .slots
            .choose(self.request.capabilities.as_ref())
            .await?;
        let Some(inbox) = self.inbox.clone() else {
            return self.round(&slot).await;
        };
        if !slot.is_stateless() && slot.capabilities.has_roots() && !inbox.is_listing {
            let choosing = roots::choose_slot(shared, slot, &self.request, &inbox);
            slot = unless_over(shared, choosing).await?;
        }
        // A subscription is open for long, and causes no message that could be meant for another.
        let is_call = self.request.method != LISTEN;
        let _active = is_call.then(|| slot.calls.join(shared.context.next_id(), &inbox));
        let collects_input = slot.is_stateless() && !self.request.return_input_required;
        let tool = self.request.tool.as_ref();
        if tool.is_some() {
            slot.is_called.store(true, Ordering::Relaxed);
        }
        let mut runs_task = tool.is_some_and(|tool| tool.task_support == Support::Required)
            && Box::pin(tasks::ask_for_task(&mut self.request, &slot)).await?;
        let mut round = 0;
        loop {
            let reply = self.round(&slot).await?;
            if let Err(error) = &reply
                && slot.is_stateless()
                && tasks::declare_if_required(&mut self.request, error, &slot)
            {
                (runs_task, self.delivery) = (true, Delivery::default());
                continue;
            }
            if runs_task && let Some(task) = reply.as_ref().ok().and_then(tasks::created) {
                self.earlier_round_ran = true;
                return unless_over(shared, tasks::run(task, &self.request, &slot, &inbox)).await;
            }
            let result = reply.as_ref().ok().filter(|_| collects_input);
            let Some(wanted) = result.and_then(input_required::recognise) else {
                return Ok(reply);
            };
            self.earlier_round_ran = true;
            self.delivery = Delivery::default();
            round += 1;
            let params = &mut self.request.params;
            let collecting = input_required::collect(&wanted, round, &inbox, params);
            unless_over(shared, collecting).await?;
        }
    }

    pub async fn round(&self, slot: &Arc<SessionSlot>) -> Result<Reply, Failure> {
        let session = slot.session().await?;
        match self.attempt(&session, session.usual_on_401()).await {
            Ok(Ok(result)) => Ok(Ok(result)),
            outcome => Box::pin(self.recover(slot, session, outcome)).await,
        }
    }

    async fn attempt(&self, session: &SessionHandle, on_401: On401) -> Result<Reply, Fault> {
        let level = self.inbox.as_ref().and_then(|inbox| inbox.log_level);
        if let Some(level) = level.filter(|&level| logging::is_too_quiet(session, level)) {
            Box::pin(logging::lower_level(session, level)).await;
        }
        let request = &self.request;
        let outgoing = Outgoing {
            tool: request.tool.as_deref(),
            capabilities: request.capabilities.as_ref(),
            inbox: self.inbox.as_ref(),
            delivery: self.delivery.clone(),
            ..Outgoing::new(&request.method, request.params.clone(), on_401)
        };
        session.request(outgoing).await
    }

    /// Recovers from a failed attempt, and retries if that is safe. After a long sleep the token,
    /// the session and the revision may all be stale, so each gets one repair.
    async fn recover(
        &self,
        slot: &Arc<SessionSlot>,
        mut session: SessionHandle,
        mut outcome: Result<Reply, Fault>,
    ) -> Result<Reply, Failure> {
        let mut may_renew_token = true;
        while let Err(fault) = &outcome
            && let Some(sign) = ExpirySign::of(&session, fault)
        {
            let repaired = slot.repair(&session, sign).await;
            if self.inbox.is_some() && self.delivery.may_have_run() {
                // This call may have run, so it fails. The next one uses the repaired session.
                break;
            }
            let repaired = repaired?;
            if !Arc::ptr_eq(&repaired, &session) {
                session = repaired;
                outcome = self.attempt(&session, On401::Refresh).await;
                break;
            }
            if !fault.wants_new_token() || !mem::take(&mut may_renew_token) {
                break;
            }
            let on_401 = On401::AlreadyRejected(fault.token.clone());
            outcome = self.attempt(&session, on_401).await;
        }
        let offered = rpc_error(&outcome).and_then(negotiate::supported_revisions);
        let revision = session.revision();
        if offered.is_some_and(|offered| revision.is_some_and(|ours| offered.contains(&ours))) {
            self.delivery.refuse();
            outcome = self.attempt(&session, On401::Refresh).await;
        }
        let reply = self.conclude(&session, outcome)?;
        Ok(reply.map_err(|error| session.without_secrets(error)))
    }

    fn conclude(
        &self,
        session: &SessionHandle,
        outcome: Result<Reply, Fault>,
    ) -> Result<Reply, Failure> {
        if has_changed_era(session, &outcome) {
            let message = "the server no longer speaks the revision agreed on";
            let failure = Failure::new(Code::ConnectionLost, message);
            self.delivery.refuse();
            session.fail(failure.clone());
            return Err(failure);
        }
        outcome.or_else(|fault| {
            let is_about_request = match fault.status {
                Some(403 | 429) => {
                    let needs_scope = fault.failure.error.code() == Code::InsufficientScope;
                    fault.names_request && self.inbox.is_some() && !needs_scope
                }
                Some(404) => fault.names_request || !session.can_be_forgotten(),
                status => matches!(status, Some(400 | 402..500)),
            };
            match fault.rpc {
                Some(error) if is_about_request => Ok(Err(error)),
                _ => Err(*fault.failure),
            }
        })
    }
}

/// Fails `step` when the connection ends. A wait for a session or its reply does that by itself, and
/// any other needs this. It is boxed, to keep the usual call's future small.
fn unless_over<T>(
    shared: &Shared,
    step: impl Future<Output = Result<T, Failure>>,
) -> impl Future<Output = Result<T, Failure>> {
    Box::pin(async {
        let outcome = shared.context.over.run_until_cancelled(step).await;
        outcome.unwrap_or_else(|| Err(shared.context.cause()))
    })
}

/// The JSON-RPC error, whether it came as a reply or under a 4xx.
fn rpc_error(outcome: &Result<Reply, Fault>) -> Option<&RpcError> {
    match outcome {
        Ok(reply) => reply.as_ref().err(),
        Err(fault) => fault.rpc.as_ref().filter(|_| fault.status < Some(500)),
    }
}

/// Whether the server was replaced by one that has to be detected afresh.
fn has_changed_era(session: &SessionHandle, outcome: &Result<Reply, Fault>) -> bool {
    let Some(error) = rpc_error(outcome) else {
        return false;
    };
    if let Some(offered) = negotiate::supported_revisions(error) {
        return session
            .revision()
            .is_some_and(|ours| !offered.contains(&ours));
    }
    // How a handshake-era server turns away a request with no MCP session.
    let turned_away = |fault: &Fault| fault.status == Some(400) && !fault.names_request;
    session.is_stateless()
        && (-32019..=-32000).contains(&error.code)
        && outcome.as_ref().is_err_and(turned_away)
}

/// Go's JSON decoder ignores case, so `Name` could run another tool than the `name` that was checked.
fn refuse_ambiguous_name(request: &Request) -> Result<(), Failure> {
    let of_task = request
        .method
        .starts_with("tasks/")
        .then_some(crate::tasks::ID);
    let Some(field) = mirror::name_field(&request.method).or(of_task) else {
        return Ok(());
    };
    let mut keys = request.params.iter().map(|(key, _)| key);
    match keys.find(|key| *key != field && key.eq_ignore_ascii_case(field)) {
        Some(key) => {
            let message = format!("the parameter `{key}` could be mistaken for `{field}`");
            Err(Failure::new(Code::InvalidArguments, message))
        }
        None => Ok(()),
    }
}

pub(super) fn timed_out(waited: Duration) -> Failure {
    let seconds = (waited.as_secs_f64() * 10.0).round() / 10.0;
    let message = format!("the server did not answer within {seconds} s");
    Failure::new(Code::Timeout, message)
}
