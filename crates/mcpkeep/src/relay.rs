//! One request on its way to a server and back: sent at most once, and repaired when refused.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, unfold};
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, Result};
use mcpkeep_wire::{
    Capabilities, Exchange, Failure, ListKind, LogLevel, Object, Request, RpcError, ServerRequest,
    Step,
};

use tokio::task::JoinSet;

use crate::advice::{self, advise};
use crate::elicitation;
use crate::offer::Entry;
use crate::supervisor::{Live, Supervisor};

pub(crate) const TOOLS_CALL: &str = "tools/call";

/// Whom a request is relayed for. A clone is the same caller.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Caller {
    id: u64,
    /// The questions that it can answer. Only these, and the elicitation handler's, are declared.
    pub capabilities: Capabilities,
    /// The least severe log level that it wants, if it wants logs.
    pub log_level: Option<LogLevel>,
    /// Whether it takes a stateless server's `input_required` result as it is, and retries by
    /// itself. Otherwise each of its questions comes as a [`Step::Request`].
    pub takes_input_required: bool,
}

impl Caller {
    /// A new caller, which no other caller's questions reach.
    pub fn new(capabilities: Capabilities) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            capabilities,
            log_level: None,
            takes_input_required: false,
        }
    }
}

/// A request in flight. Dropping it before the reply cancels the request.
pub struct Relay(BoxStream<'static, Result<Step>>);

impl Relay {
    pub(crate) fn new(
        supervisor: Arc<Supervisor>,
        method: &str,
        params: Object,
        caller: &Caller,
    ) -> Self {
        let (method, caller) = (method.to_owned(), caller.clone());
        let sending = Sending {
            supervisor,
            method,
            params,
            caller,
            sent: None,
            repeated: false,
        };
        let steps = unfold(Some(sending), |sending| async {
            let mut sending = sending?;
            let step = sending.next().await.map_err(|error| {
                let supervisor = &sending.supervisor;
                supervisor.intent().advise(error, &supervisor.key)
            });
            let is_over = matches!(step, Err(_) | Ok(Step::Reply(_)));
            Some((step, (!is_over).then_some(sending)))
        });
        Self(steps.fuse().boxed())
    }

    /// The next notification or question, and at last the reply. Safe to cancel and call again.
    ///
    /// [`Code::OutcomeUnknown`] means that the request may have run. After any other error from
    /// here but [`Code::MessageTooLarge`] and [`Code::InputRequired`], it has not.
    pub async fn next(&mut self) -> Result<Step> {
        self.0.next().await.unwrap_or_else(|| {
            Err(Error::new(
                Code::InvalidInput,
                "the request is already over",
            ))
        })
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Relay")
    }
}

struct Sending {
    supervisor: Arc<Supervisor>,
    method: String,
    params: Object,
    caller: Caller,
    sent: Option<Sent>,
    repeated: bool,
}

struct Sent {
    exchange: Exchange,
    tool: Option<Entry>,
    live: Arc<Live>,
    _in_flight: Arc<()>,
    /// The handler runs beside the exchange, which can so end while a question is open.
    answering: JoinSet<()>,
}

impl Sending {
    async fn next(&mut self) -> Result<Step> {
        loop {
            let mut sent = match self.sent.take() {
                Some(sent) => sent,
                None => self.send().await?,
            };
            match sent.exchange.next().await {
                Ok(Step::Request(question))
                    if !self
                        .caller
                        .capabilities
                        .can_answer(&question.method, &question.params) =>
                {
                    self.ask_handler(&mut sent, question);
                    self.sent = Some(sent);
                }
                Ok(Step::Reply(Err(error)))
                    if error.code == RpcError::HEADER_MISMATCH && !self.repeated =>
                {
                    if !Box::pin(self.tool_has_changed(&sent.live, sent.tool.as_ref())).await {
                        return Ok(Step::Reply(Err(error)));
                    }
                    self.repeated = true;
                }
                Ok(step) => {
                    self.sent = Some(sent);
                    return Ok(step);
                }
                Err(failure) => Box::pin(self.repair(sent.live, failure)).await?,
            }
        }
    }

    async fn send(&mut self) -> Result<Sent> {
        let name =
            (self.method == TOOLS_CALL).then(|| self.params.string("name").unwrap_or_default());
        let deadline = self.supervisor.admit(name.as_deref())?;
        if name.is_some() && self.supervisor.is_pinned() {
            Box::pin(self.relist_pinned()).await?;
        }
        let supervisor = &self.supervisor;
        let live = supervisor.live().await?;
        let capabilities = supervisor.roster.with_handler(&self.caller.capabilities);
        let tool = match &name {
            Some(name) => Some(supervisor.tool(&live, name, capabilities).await?),
            None => None,
        };
        let mut request = Request::new(self.method.clone(), self.params.clone(), deadline);
        request.tool = tool.as_ref().map(|tool| tool.item().clone());
        request.caller = self.caller.id;
        request.log_level = self.caller.log_level;
        // Questions that only the handler can answer must come to us one by one.
        request.return_input_required =
            self.caller.takes_input_required && capabilities == self.caller.capabilities;
        request.capabilities = Some(capabilities);
        Ok(Sent {
            exchange: live.connection.request(request),
            tool,
            _in_flight: live.begin_call(),
            answering: JoinSet::new(),
            live,
        })
    }

    /// A server can change a tool without announcing it, so a pin holds only if each call follows a
    /// listing. A new connection makes one anyway.
    async fn relist_pinned(&mut self) -> Result<()> {
        let Some(live) = self.supervisor.live_now() else {
            return Ok(());
        };
        let in_flight = live.begin_call();
        let Err(mut failure) = self.supervisor.relist(&live, ListKind::Tools).await else {
            return Ok(());
        };
        drop(in_flight);
        failure.refused = true;
        self.repair(live, failure).await
    }

    /// Dropping the question refuses it.
    fn ask_handler(&self, sent: &mut Sent, question: ServerRequest) {
        while sent.answering.try_join_next().is_some() {}
        let handler = self.supervisor.shared().settings.elicitation.clone();
        let has_room = sent.answering.len() < elicitation::MAX_OPEN_QUESTIONS;
        if let Some(handler) =
            handler.filter(|_| has_room && question.method == elicitation::METHOD)
        {
            let supervisor = self.supervisor.clone();
            sent.answering.spawn(async move {
                let Supervisor { roster, name, .. } = &*supervisor;
                elicitation::answer(handler, &roster.tenant, &roster.agent, name, question).await;
            });
        }
    }

    /// A header mismatch is refused before the tool runs, and a new schema may explain it.
    async fn tool_has_changed(&mut self, live: &Live, tool: Option<&Entry>) -> bool {
        let Some(old) = tool else { return false };
        let _ = self.supervisor.relist(live, ListKind::Tools).await;
        let offer = self.supervisor.offer();
        offer
            .find(ListKind::Tools, old.original_name())
            .is_some_and(|new| new.original() != old.original())
    }

    /// `Ok` means that the request provably did not run, and may be sent once more.
    async fn repair(&mut self, live: Arc<Live>, failure: Failure) -> Result<()> {
        let (supervisor, error) = (&self.supervisor, failure.error.clone());
        let ends_connection = match error.code() {
            Code::InsufficientScope if failure.refused => {
                return Err(supervisor
                    .step_up(&live, failure)
                    .await
                    .context(&supervisor.name));
            }
            Code::CredentialRejected
            | Code::NewTokenRejected
            | Code::IssuerChanged
            | Code::AddressBlocked => true,
            Code::IssuerUnavailable | Code::StoreUnavailable | Code::UnreadableRecord => true,
            Code::Unreachable | Code::Tls | Code::ProcessExited => true,
            Code::ConnectionLost => failure.refused,
            _ => error.class() == Class::SignIn,
        };
        let refused = failure.refused;
        if ends_connection {
            supervisor.broke(&live, failure).await;
        } else if !matches!(
            error.code(),
            Code::Overloaded | Code::RateLimited | Code::InvalidArguments | Code::InputRequired
        ) {
            live.doubt();
        }
        if !refused && !matches!(error.code(), Code::MessageTooLarge | Code::InputRequired) {
            let message = format!(
                "{}: the request may or may not have run, and was not sent again: {error}",
                supervisor.name
            );
            let unknown = Error::new(Code::OutcomeUnknown, message);
            return Err(match error.code() {
                Code::Timeout => unknown.with_hint(
                    "check whether it took effect before you call it again; \
                     if it is only slow, add the server again with a longer --timeout",
                ),
                _ => unknown,
            });
        }
        let was_replaced = supervisor.live_now().is_none_or(|now| now.run != live.run);
        if refused && was_replaced && !std::mem::replace(&mut self.repeated, true) {
            return Ok(());
        }
        Err(of_one_request(error).context(&supervisor.name))
    }
}

/// A refusal on a connection that works is about the request, whatever it would mean in a handshake.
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

impl Supervisor {
    /// Applies the tool policy, before anything is connected for the call. Returns its deadline.
    fn admit(&self, tool: Option<&str>) -> Result<std::time::Duration> {
        let row = self.row()?;
        match tool {
            Some(tool) if !self.policy(&row).allows(tool) => {
                let message = format!(
                    "{}: the tool `{}` is switched off",
                    self.name,
                    excerpt(tool, 128)
                );
                Err(Error::new(Code::ToolDenied, message)
                    .with_hint("see the server's `allow_tools`, `deny_tools` and tool switches"))
            }
            _ => Ok(row.spec.call_deadline()),
        }
    }

    /// Whether the server is known to have this tool, and a policy or a pin keeps it out.
    pub(crate) fn is_denied(&self, tool: &str) -> bool {
        let offer = self.offer();
        offer
            .listed(ListKind::Tools)
            .is_some_and(|list| list.find(tool).is_some())
            && offer.find(ListKind::Tools, tool).is_none()
    }

    /// A name cannot be called unknown if the server could not be asked.
    pub(crate) async fn relist_for_call(&self, live: &Live, kind: ListKind) -> Result<()> {
        let listed = Box::pin(self.relist(live, kind)).await;
        listed.map_err(|failure| {
            live.doubt();
            advise(failure.error.context(&self.name), &self.key)
        })
    }

    /// The tool that the server calls `name`. Before saying that there is none, it lists again,
    /// since not every server announces a new tool, or shows it to every kind of client.
    pub(crate) async fn tool(
        &self,
        live: &Live,
        name: &str,
        capabilities: Capabilities,
    ) -> Result<Entry> {
        if let Some(tool) = self.offer().find(ListKind::Tools, name) {
            return Ok(tool.clone());
        }
        if capabilities != Capabilities::none() {
            live.connection.list_as(capabilities);
        }
        self.relist_for_call(live, ListKind::Tools).await?;
        let offer = self.offer();
        offer.find(ListKind::Tools, name).cloned().ok_or_else(|| {
            if offer.awaits_approval(name) {
                let message = format!(
                    "{}: the tool `{}` is new or changed, and waits for approval",
                    self.name,
                    excerpt(name, 128)
                );
                return Error::new(Code::ToolDenied, message).with_hint(format!(
                    "`{}` shows the difference",
                    advice::command("approve", &self.key)
                ));
            }
            if let Some(withheld) = offer
                .withheld()
                .into_iter()
                .find(|withheld| withheld.name == name)
            {
                let message = format!(
                    "{}: the tool `{}` is withheld: {}",
                    self.name, withheld.name, withheld.reason
                );
                return Error::new(Code::UnknownTool, message)
                    .with_hint("the server's author has to mend its definition");
            }
            let known = offer
                .entries(ListKind::Tools)
                .iter()
                .map(Entry::original_name);
            let otherwise = format!("`{}` shows its tools", advice::command("tools", &self.key));
            advice::unknown(
                Code::UnknownTool,
                &format!("{} has no tool named", self.name),
                name,
                known,
                otherwise,
            )
        })
    }
}
