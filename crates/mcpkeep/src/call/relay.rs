//! A request in flight. It is sent again only if it provably did not run, and then only once.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use mcpkeep_core::hint::{Action, Part};
use mcpkeep_core::{Class, Code, Error, Result, hint};
use mcpkeep_wire::{
    Capabilities, Exchange, Failure, Item, ListKind, LogLevel, Object, Request, RpcError,
    ServerRequest, Step, pin_in_place,
};
use tokio::task::JoinSet;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{Instrument, Span};

use super::approvals::{Gate, Verdict};
use super::{CallRecorder, CallTarget, Ending, TOOLS_CALL, policy};
use crate::supervisor::{
    ActiveConnection, AgentUser, Supervisor, challenge, demand, elicitation, lists, local,
};

/// The deadline for a caller that has its own. It is longer than that of any host.
const MAX_SILENCE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Whom a request is relayed for. A clone is the same caller.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Caller {
    id: u64,
    /// What it can answer, and its era. Only these capabilities, and the elicitation handler's, are declared.
    pub capabilities: Capabilities,
    /// The least severe log level that it wants, if it wants logs.
    pub log_level: Option<LogLevel>,
    /// Whether it takes a stateless server's `input_required` result as it is, and retries by
    /// itself. Otherwise each of the server's requests comes as a [`Step::Request`].
    pub takes_input_required: bool,
    /// Whether it cancels a request that takes too long. Only a spec's own `timeout` then applies.
    pub has_own_deadline: bool,
}

impl Caller {
    /// A new caller, which gets no server request that another caller's call caused.
    pub fn new(capabilities: Capabilities) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            capabilities,
            log_level: None,
            takes_input_required: false,
            has_own_deadline: false,
        }
    }
}

/// A request in flight: a stream of notifications and server requests that ends with the reply.
/// Dropping it before the reply cancels the request.
///
/// [`Code::OutcomeUnknown`] means that the request may have run. After any other error but
/// [`Code::MessageTooLarge`] and [`Code::InputRequired`], it has not.
pub struct Relay {
    /// `None` after the last step.
    stepping: Option<Stepping>,
    recorder: Option<Box<CallRecorder>>,
    target: Option<Arc<CallTarget>>,
}

type Stepping = BoxFuture<'static, (Result<Step>, Box<Call>)>;

impl Relay {
    pub(crate) fn new(
        supervisor: Arc<Supervisor>,
        method: &str,
        params: Object,
        caller: &Caller,
    ) -> Self {
        let key = &supervisor.key;
        let span = tracing::debug_span!(
            "call",
            tenant = key.tenant,
            agent = key.agent,
            server = key.name,
            method
        );
        let target = (method == TOOLS_CALL).then(|| {
            Arc::new(CallTarget {
                server: key.name.clone(),
                tool: params.string("name").unwrap_or_default(),
                approved_by: OnceLock::new(),
                arguments: params.get("arguments").cloned(),
            })
        });
        let call = Box::new(Call {
            target: target.clone(),
            gate: None,
            _user: supervisor.agent.add_user(),
            supervisor,
            method: method.to_owned(),
            params,
            caller: caller.clone(),
            sent: None,
            repeated: false,
            span,
        });
        Self {
            stepping: Some(call.step()),
            recorder: None,
            target,
        }
    }

    /// Where it goes, if it is a tool call.
    pub fn target(&self) -> Option<&Arc<CallTarget>> {
        self.target.as_ref()
    }

    /// Has the call logged when it ends or is dropped.
    pub(crate) fn recorded(mut self, recorder: CallRecorder) -> Self {
        if let Some(target) = self.target() {
            recorder.set_target(target.clone());
        }
        self.recorder = Some(Box::new(recorder));
        self
    }

    /// The next step, or an error after the last. It is safe to cancel this and call it again.
    pub async fn next(&mut self) -> Result<Step> {
        let over = || {
            Err(Error::new(
                Code::InvalidInput,
                "the request is already over",
            ))
        };
        StreamExt::next(self).await.unwrap_or_else(over)
    }
}

impl Stream for Relay {
    type Item = Result<Step>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(stepping) = &mut self.stepping else {
            return Poll::Ready(None);
        };
        let (step, call) = ready!(stepping.as_mut().poll(cx));
        let is_over = matches!(step, Err(_) | Ok(Step::Reply(_)));
        self.stepping = (!is_over).then(|| call.step());
        if let Some(recorder) = &mut self.recorder {
            record(recorder, &step);
        }
        Poll::Ready(Some(step))
    }
}

fn record(recorder: &mut CallRecorder, step: &Result<Step>) {
    match step {
        Ok(Step::Reply(Ok(result))) => {
            let members = Object::parse(result).unwrap_or_default();
            recorder.end(Ending::Result(&members), |_| {});
        }
        Ok(Step::Reply(Err(error))) => recorder.end(Ending::RpcError(error), |_| {}),
        Err(error) => recorder.end(Ending::Error(error), |_| {}),
        Ok(_) => {}
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Relay")
    }
}

struct Call {
    supervisor: Arc<Supervisor>,
    method: String,
    params: Object,
    caller: Caller,
    target: Option<Arc<CallTarget>>,
    /// Made once the call is found to need approval.
    gate: Option<Box<Gate>>,
    sent: Option<Sent>,
    repeated: bool,
    span: Span,
    _user: AgentUser,
}

struct Sent {
    exchange: Exchange,
    tool: Option<Arc<Item>>,
    active: Arc<ActiveConnection>,
    _in_flight: TaskTrackerToken,
    /// The elicitation handler runs in tasks of its own, so the call can end while it still asks.
    answering: JoinSet<()>,
}

impl Call {
    fn step(mut self: Box<Self>) -> Stepping {
        pin_in_place(|| async move {
            let span = self.span.clone();
            let step = pin!(self.next()).instrument(span).await;
            let server = &self.supervisor;
            let add_hint = |error| server.intent().add_hint(error, &server.key);
            (step.map_err(add_hint), self)
        })
    }

    async fn next(&mut self) -> Result<Step> {
        loop {
            let mut sent = match self.sent.take() {
                Some(sent) => sent,
                None => match self.send().await? {
                    Ok(sent) => sent,
                    Err(Some(question)) => return Ok(Step::Request(question)),
                    Err(None) => continue,
                },
            };
            match sent.exchange.next().await {
                Ok(Step::Request(request))
                    if !self
                        .caller
                        .capabilities
                        .can_answer(&request.method, &request.params) =>
                {
                    while sent.answering.try_join_next().is_some() {}
                    if sent.answering.len() < elicitation::MAX_OPEN
                        && let Some(answering) = elicitation::answer(&self.supervisor, request)
                    {
                        sent.answering.spawn(answering);
                    }
                    self.sent = Some(sent);
                }
                Ok(Step::Reply(Err(error)))
                    if error.code == RpcError::HEADER_MISMATCH && !self.repeated =>
                {
                    if !Box::pin(tool_has_changed(
                        &self.supervisor,
                        &sent.active,
                        sent.tool.as_deref(),
                    ))
                    .await
                    {
                        return Ok(Step::Reply(Err(error)));
                    }
                    self.repeated = true;
                }
                Ok(step) => {
                    self.sent = Some(sent);
                    return Ok(step);
                }
                Err(failure) => Box::pin(self.handle_failure(sent.active, failure)).await?,
            }
        }
    }

    /// The inner error means that a person is being asked first, maybe by a request to the caller.
    /// Every check is then made again, since the answer can take minutes.
    async fn send(&mut self) -> Result<Result<Sent, Option<ServerRequest>>> {
        if let Some(gate) = &mut self.gate {
            Box::pin(gate.take_answer(&self.supervisor)).await?;
        }
        let row = self.supervisor.row()?;
        let timeout = match row.spec.timeout {
            None if self.caller.has_own_deadline => MAX_SILENCE,
            _ => row.spec.call_deadline(),
        };
        let target = self.target.clone();
        let name = target.as_ref().map(|target| target.tool.as_str());
        if let Some(name) = name {
            policy::check_allowed(&self.supervisor, name)?;
            policy::check_spelling(&self.supervisor, &self.params)?;
            if row.spec.pin_tools {
                Box::pin(self.relist_pinned()).await?;
            }
        } else {
            policy::check_method(&self.supervisor, &self.method)?;
        }
        let supervisor = &self.supervisor;
        let active = demand::connection_for_call(supervisor).await?;
        let capabilities = supervisor
            .agent
            .host
            .with_handler(&self.caller.capabilities);
        let tool = match name {
            Some(name) => policy::find_tool(supervisor, &active, name, &capabilities).await?,
            None => None,
        };
        if let (Some(target), Some(tool)) = (&target, &tool)
            && policy::needs_approval(supervisor, tool)?
        {
            let (gate, host) = (self.gate.get_or_insert_default(), &self.caller.capabilities);
            let checking = gate.check(supervisor, &target.tool, self.params.get("arguments"), host);
            match Box::pin(checking).await? {
                Verdict::Asking(question) => return Ok(Err(question)),
                Verdict::Approved { by, arguments } => {
                    target.approved_by.get_or_init(|| by);
                    self.params.set("arguments", arguments);
                    // A retry by the caller would be a new call, which would need a new approval.
                    self.caller.takes_input_required = false;
                }
            }
        }
        let mut request = Request::new(self.method.clone(), self.params.clone(), timeout);
        request.tool.clone_from(&tool);
        request.caller = self.caller.id;
        request.log_level = self.caller.log_level;
        // If the handler can answer more than the caller, we need the server's requests one by one.
        request.return_input_required =
            self.caller.takes_input_required && capabilities == self.caller.capabilities;
        request.capabilities = Some(capabilities);
        Ok(Ok(Sent {
            exchange: active.connection.request(request),
            tool,
            _in_flight: active.begin_call(),
            answering: JoinSet::new(),
            active,
        }))
    }

    /// A server can change a tool without announcing it, so a pin holds only if each call follows a
    /// listing. A new connection makes one anyway.
    async fn relist_pinned(&mut self) -> Result<()> {
        let Some(active) = self.supervisor.connection() else {
            return Ok(());
        };
        let in_flight = active.begin_call();
        let Err(mut failure) = lists::relist(&self.supervisor, &active, ListKind::Tools).await
        else {
            return Ok(());
        };
        drop(in_flight);
        failure.refused = true;
        self.handle_failure(active, failure).await
    }

    /// `Ok` means that the request provably did not run, and may be sent once more.
    async fn handle_failure(
        &mut self,
        active: Arc<ActiveConnection>,
        failure: Failure,
    ) -> Result<()> {
        use Code::*;
        let (supervisor, error, refused) =
            (&self.supervisor, failure.error.clone(), failure.refused);
        let ends_connection = match error.code() {
            InsufficientScope if refused => {
                let error = challenge::step_up(supervisor, &active.plan, failure).await;
                return Err(error.context(&supervisor.name));
            }
            CredentialRejected | NewTokenRejected | IssuerChanged | AddressBlocked => true,
            IssuerUnavailable | StoreUnavailable | UnreadableRecord => true,
            Unreachable | Tls | ProcessExited => true,
            ConnectionLost => refused,
            _ => error.class() == Class::SignIn,
        };
        if ends_connection {
            active.fail(supervisor, failure).await;
        } else if !matches!(
            error.code(),
            Overloaded | RateLimited | InvalidArguments | InputRequired
        ) {
            active.request_check();
        }
        if !refused && !matches!(error.code(), MessageTooLarge | InputRequired) {
            return Err(outcome_unknown(error).context(&supervisor.name));
        }
        let was_replaced = supervisor
            .connection()
            .is_none_or(|now| now.run != active.run);
        if refused && was_replaced && !std::mem::replace(&mut self.repeated, true) {
            return Ok(());
        }
        let error = match error.code() {
            ProcessExited => local::add_hint(supervisor, error),
            _ => of_one_request(error),
        };
        Err(error.context(&supervisor.name))
    }
}

/// A server refuses mismatched headers before the tool runs. A changed schema may be the cause.
async fn tool_has_changed(
    supervisor: &Supervisor,
    active: &ActiveConnection,
    tool: Option<&Item>,
) -> bool {
    let Some(old) = tool else { return false };
    let _ = lists::relist(supervisor, active, ListKind::Tools).await;
    let listing = supervisor.listing();
    let new = listing.find(ListKind::Tools, &old.key);
    new.is_some_and(|new| *new.original() != old.definition)
}

fn outcome_unknown(cause: Error) -> Error {
    let message = format!("the request may or may not have run, and was not sent again: {cause}");
    let mut error = Error::new(Code::OutcomeUnknown, message);
    if cause.code() == Code::Timeout {
        let slow = hint![
            "if it is only slow, ",
            Action::Edit,
            " with a longer ",
            Part::field("timeout")
        ];
        error = error
            .with_hint(hint!["check whether it took effect before you call it again"].or(slow));
    }
    error.with_source(cause)
}

/// On a connection that works, a refusal is about this request, whatever it would mean in a handshake.
fn of_one_request(error: Error) -> Error {
    match (error.code(), error.retry_after()) {
        (Code::NotMcp, _) => error
            .with_code(Code::ServerError)
            .with_hint("the request did not run: check its arguments, or try again later"),
        (Code::RateLimited, Some(wait)) => {
            error.with_hint(format!("try again in {} s", wait.as_secs().max(1)))
        }
        _ => error,
    }
}
