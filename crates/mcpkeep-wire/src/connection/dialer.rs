//! Opening MCP sessions. Opening the first one detects the server's transport and revision.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::hint::Part;
use mcpkeep_core::{Class, Code, Error, Transport, hint};
use tokio::time::timeout;

use super::call::timed_out;
use super::negotiate::{OpenError, discover, initialize, settle};
use crate::session::{ActiveCalls, Context, Negotiated, OtherEra, Session, SessionHandle};
use crate::shared::Sharing;
use crate::transport::legacy_sse::{self, LegacySse};
use crate::transport::pipe::{self, Pipe};
use crate::transport::streamable::Streamable;
use crate::transport::{Endpoint, Fault, Link, On401, Transcript};
use crate::{Capabilities, Dialect, Failure, InProcessServer, Launch, Target, Wire};

/// How long a stdio server gets to answer `server/discover` before `initialize` is sent too.
const PIPE_PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// The longer wait for a probe's answer, used over HTTP and for a server known to be stateless.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A [`Target`], ready to be shared by sessions.
pub(super) enum Address {
    Command(Launch),
    Shared(Box<Sharing>),
    Stream(Arc<dyn InProcessServer>),
    Url(Arc<Endpoint>, Transport),
}

impl Address {
    pub fn new(wire: &Wire, target: Target) -> Self {
        match target {
            Target::Command(launch) => Self::Command(launch),
            Target::Shared(sharing) => Self::Shared(sharing),
            Target::Stream(server) => Self::Stream(server),
            Target::Url {
                url,
                transport,
                headers,
                address_policy,
                client_certificate,
                tokens,
            } => {
                let endpoint = Endpoint::new(
                    wire,
                    url,
                    address_policy,
                    client_certificate,
                    headers,
                    tokens,
                );
                Self::Url(Arc::new(endpoint), transport)
            }
        }
    }
}

/// One attempt to open a session, which may try several transports or processes.
pub(super) struct Dialer<'a> {
    context: &'a Arc<Context>,
    address: &'a Address,
    capabilities: &'a Capabilities,
    calls: &'a Arc<ActiveCalls>,
    transcript: Arc<Transcript>,
}

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Stateless,
    Handshake,
    LegacySse,
}

impl Strategy {
    fn of(transport: Transport, is_stateless: bool) -> Self {
        match transport {
            Transport::Sse => Self::LegacySse,
            _ if is_stateless => Self::Stateless,
            _ => Self::Handshake,
        }
    }
}

impl<'a> Dialer<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        address: &'a Address,
        capabilities: &'a Capabilities,
        calls: &'a Arc<ActiveCalls>,
    ) -> Self {
        let transcript = match address {
            Address::Command(launch) => Transcript::of(launch),
            Address::Shared(sharing) => Transcript::of(&sharing.launch),
            _ => Transcript::default(),
        };
        Self {
            context,
            address,
            capabilities,
            calls,
            transcript: Arc::new(transcript),
        }
    }

    /// The first session, in whatever dialect works. It notes what that shows of the other era.
    pub async fn detect(&self, remembered: Option<Dialect>) -> Result<SessionHandle, Failure> {
        let wanted = self.capabilities.is_stateless();
        let first = match remembered {
            Some(dialect) => {
                let changes_era = dialect.may_differ_for(self.capabilities);
                Some(Strategy::of(
                    dialect.transport,
                    dialect.revision.is_stateless() != changes_era,
                ))
            }
            None => (wanted == Some(false)).then_some(Strategy::Handshake),
        };
        let mut was_probe_refused = false;
        let detected = self.in_time(async {
            match self.address {
                Address::Url(_, transport) => {
                    self.detect_http(*transport, first, &mut was_probe_refused)
                        .await
                }
                Address::Shared(_) => {
                    Box::pin(self.attempt(Strategy::Handshake, On401::Report)).await
                }
                _ => Box::pin(self.detect_on_pipe(first)).await,
            }
        });
        let session = detected.await?;
        let tried_stateless = first.is_none_or(|first| first == Strategy::Stateless);
        let has_one_era = matches!(self.address, Address::Shared(_))
            || session.transport() == Transport::Sse
            || tried_stateless != session.is_stateless();
        *self.context.other_era.lock() = match remembered {
            _ if was_probe_refused => OtherEra::Unknown,
            _ if has_one_era => OtherEra::Refused,
            Some(before) if before.revision.is_stateless() != session.is_stateless() => {
                OtherEra::Spoken
            }
            Some(before) if before.has_both_eras == Some(true) => OtherEra::Spoken,
            Some(before) if before.has_both_eras == Some(false) => OtherEra::Refused,
            _ => OtherEra::Unknown,
        };
        Ok(session)
    }

    /// Another session on a known transport, in the era of our capabilities.
    pub async fn open(
        &self,
        transport: Transport,
        on_401: On401,
    ) -> Result<SessionHandle, OpenError> {
        let strategy = Strategy::of(transport, self.capabilities.is_stateless() == Some(true));
        let opening = self.in_time(self.attempt(strategy, on_401));
        if strategy != Strategy::Stateless {
            return opening.await;
        }
        let wait = self.probe_timeout();
        let opened = timeout(wait, opening).await;
        opened.unwrap_or_else(|_| Err(OpenError::Stop(timed_out(wait).into())))
    }

    async fn in_time(
        &self,
        opening: impl Future<Output = Result<SessionHandle, OpenError>>,
    ) -> Result<SessionHandle, OpenError> {
        let deadline = self.context.startup_deadline;
        timeout(deadline, opening).await.unwrap_or_else(|_| {
            let error = self.transcript.explain(timed_out(deadline).error);
            Err(OpenError::Stop(error.into()))
        })
    }

    fn probe_timeout(&self) -> Duration {
        PROBE_TIMEOUT.min(self.context.startup_deadline / 2)
    }

    async fn attempt(&self, strategy: Strategy, on_401: On401) -> Result<SessionHandle, OpenError> {
        let session = self.link(strategy, on_401.clone()).await?;
        let negotiated = match strategy {
            Strategy::Stateless => discover(&session, on_401).await?,
            _ => initialize(&session, on_401).await?,
        };
        settled(session, negotiated).await
    }

    async fn link(&self, strategy: Strategy, on_401: On401) -> Result<SessionHandle, Fault> {
        let start =
            |link| Session::start(self.context, link, self.capabilities.clone(), self.calls);
        self.transcript.clear();
        let (pipe, ends) = match self.address {
            Address::Url(endpoint, _) if strategy == Strategy::LegacySse => {
                let wire = &self.context.wire;
                let (link, events) = LegacySse::open(endpoint.clone(), on_401, wire).await?;
                let session = start(Link::LegacySse(link));
                let task = legacy_sse::run(Arc::clone(&session), events);
                self.context.spawn(task);
                return Ok(session);
            }
            Address::Url(endpoint, _) => {
                return Ok(start(Link::Streamable(Streamable::new(endpoint.clone()))));
            }
            Address::Command(launch) => {
                let child = self.context.wire.spawner.spawn(launch).await?;
                Pipe::to_child(child, self.transcript.clone())
            }
            Address::Shared(sharing) => {
                let stream = Box::pin(sharing.connect(self.context)).await?;
                let (mut pipe, ends) = Pipe::over(stream, self.transcript.clone());
                pipe.is_shared = true;
                (pipe, ends)
            }
            Address::Stream(server) => {
                let stream = server.connect().await.map_err(|error| {
                    Error::new(Code::Unreachable, format!("cannot connect: {error}"))
                        .with_source(error)
                })?;
                Pipe::over(stream, self.transcript.clone())
            }
        };
        let session = start(Link::Pipe(pipe));
        self.context.spawn(pipe::run(Arc::clone(&session), ends));
        Ok(session)
    }

    async fn detect_http(
        &self,
        transport: Transport,
        first: Option<Strategy>,
        was_probe_refused: &mut bool,
    ) -> Result<SessionHandle, OpenError> {
        let mut strategies = match transport {
            Transport::Sse => vec![Strategy::LegacySse],
            Transport::Http => vec![Strategy::Stateless, Strategy::Handshake],
            _ => vec![
                Strategy::Stateless,
                Strategy::Handshake,
                Strategy::LegacySse,
            ],
        };
        strategies.sort_by_key(|strategy| Some(*strategy) != first);
        let (mut strategies, mut failures) = (VecDeque::from(strategies), Vec::new());
        while let Some(strategy) = strategies.pop_front() {
            // A gateway to an older server may never answer the probe, and a GET on the newer
            // transport never names an endpoint.
            let may_hang = strategy != Strategy::Handshake && !strategies.is_empty();
            let wait = may_hang.then(|| self.probe_timeout());
            let wait = wait.unwrap_or(Duration::MAX);
            // A gateway may answer 401 or 403 to any method that it does not know. So that answer
            // to the probe counts, and costs a token, only if `initialize` turns out not to work.
            let is_probe =
                strategy == Strategy::Stateless && strategies.front() == Some(&Strategy::Handshake);
            let on_401 = if is_probe {
                On401::Report
            } else {
                On401::Refresh
            };
            let failure = match timeout(wait, self.attempt(strategy, on_401)).await {
                Ok(Err(OpenError::Stop(fault)))
                    if is_probe && matches!(fault.status, Some(401 | 403)) =>
                {
                    *was_probe_refused = true;
                    strategies.insert(1, Strategy::Stateless);
                    continue;
                }
                // It may also pass the probe to a server that breaks on it.
                Ok(Err(OpenError::Stop(fault)))
                    if is_probe && first.is_none() && may_be_about_probe(&fault) =>
                {
                    *was_probe_refused = true;
                    fault.into()
                }
                Ok(Err(OpenError::WrongDialect(failure))) => failure,
                Ok(outcome) => return outcome,
                Err(_) => timed_out(wait),
            };
            failures.push((strategy, failure));
        }
        Err(OpenError::WrongDialect(most_relevant(failures)))
    }

    async fn detect_on_pipe(&self, first: Option<Strategy>) -> Result<SessionHandle, OpenError> {
        let session = self.link(Strategy::Handshake, On401::Report).await?;
        let (cause, fallback) = match first {
            Some(Strategy::Handshake) => match initialize(&session, On401::Report).await {
                Ok(negotiated) => return settled(session, negotiated).await,
                Err(cause) => (cause, Strategy::Stateless),
            },
            _ => {
                let wait = match first {
                    Some(_) => self.probe_timeout(),
                    None => PIPE_PROBE_TIMEOUT.min(self.probe_timeout()),
                };
                match self.probe(&session, wait).await {
                    Ok(Some(negotiated)) => return settled(session, negotiated).await,
                    Ok(None) => {
                        session.stop().await;
                        return self.attempt(Strategy::Stateless, On401::Report).await;
                    }
                    Err(cause) if session.ended.is_cancelled() => (cause, Strategy::Handshake),
                    Err(cause) => return Err(cause),
                }
            }
        };
        // Some servers exit on an unknown request, so the fallback gets a new process.
        session.stop().await;
        match self.attempt(fallback, On401::Report).await {
            Err(_) if fallback == Strategy::Stateless => Err(cause),
            outcome => outcome,
        }
    }

    /// Sends `server/discover`. A silent server may be ignoring it or still starting, so after
    /// `wait` this sends `initialize` too. Returns `None` if the server is stateless but also
    /// accepted `initialize`, which ties that process to the handshake era.
    async fn probe(
        &self,
        session: &Arc<Session>,
        wait: Duration,
    ) -> Result<Option<Negotiated>, OpenError> {
        let mut discovery = pin!(discover(session, On401::Report));
        let mut handshake = pin!(initialize(session, On401::Report));
        match timeout(wait, &mut discovery).await {
            Ok(Err(OpenError::WrongDialect(_))) => return handshake.await.map(Some),
            Ok(outcome) => return outcome.map(Some),
            Err(_) => {}
        }
        let second_answer = self.probe_timeout();
        tokio::select! {
            biased;
            discovered = &mut discovery => match discovered {
                Ok(negotiated) => match timeout(second_answer, handshake).await {
                    Ok(Err(OpenError::WrongDialect(_))) => Ok(Some(negotiated)),
                    _ => Ok(None),
                },
                Err(_) => handshake.await.map(Some),
            },
            initialized = &mut handshake => match initialized {
                Ok(negotiated) => Ok(Some(negotiated)),
                Err(cause) => match timeout(second_answer, discovery).await {
                    Ok(Ok(negotiated)) => Ok(Some(negotiated)),
                    _ => Err(cause),
                },
            },
        }
    }
}

fn may_be_about_probe(fault: &Fault) -> bool {
    let error = &fault.failure.error;
    let is_broken = matches!(fault.status, Some(502..=504)) || error.code() == Code::ConnectionLost;
    is_broken && error.retry_after().is_none()
}

async fn settled(
    session: SessionHandle,
    negotiated: Negotiated,
) -> Result<SessionHandle, OpenError> {
    settle(&session, negotiated)
        .await
        .map_err(OpenError::Stop)?;
    Ok(session)
}

/// The failure to report. A transient one comes first, so that the server is retried. Next is the
/// handshake's, since that is what most servers expect.
fn most_relevant(failures: Vec<(Strategy, Failure)>) -> Failure {
    let rank = |(strategy, failure): &(Strategy, Failure)| {
        let is_transient = failure.error.class() == Class::Transient;
        (!is_transient, *strategy != Strategy::Handshake)
    };
    let best = failures.into_iter().min_by_key(rank);
    let mut failure = best.map_or_else(|| Failure::new(Code::NotMcp, "no answer"), |cause| cause.1);
    if failure.error.code() == Code::NotMcp {
        // As nginx answers where it requires a client's.
        let hint = match failure.error.message().contains("SSL certificate") {
            true => hint![
                "give a certificate that it accepts, in ",
                Part::field("client_cert")
            ],
            false => hint!["check the URL: an MCP endpoint often ends in `/mcp` or `/sse`"],
        };
        failure.error = failure.error.with_hint(hint);
    }
    failure
}
