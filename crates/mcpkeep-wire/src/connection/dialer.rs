//! Opening MCP sessions: finding out a server's transport and era, and then more of the same.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Class, Code, Error, Transport};
use tokio::time::timeout;

use super::call::timed_out;
use super::negotiate::{Miss, discover, initialize, settle};
use crate::session::{Audience, Context, Held, Session, Terms};
use crate::transport::legacy_sse::{self, LegacySse};
use crate::transport::pipe::{self, Pipe};
use crate::transport::streamable::Streamable;
use crate::transport::{Endpoint, Fault, Link, On401, Transcript};
use crate::{Capabilities, Dialect, Failure, InProcessServer, Launch, Target, Wire};

/// How long a server on a pipe has the probe to itself, before `initialize` is sent behind it.
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
/// The same over HTTP, or for a server known to be stateless; also the wait for a second answer.
const LONG_TIMEOUT: Duration = Duration::from_secs(10);

/// A [`Target`], ready to be shared by sessions.
pub(super) enum Address {
    Command(Launch),
    Stream(Arc<dyn InProcessServer>),
    Url(Arc<Endpoint>, Transport),
}

impl Address {
    pub fn new(wire: &Wire, target: Target) -> Self {
        match target {
            Target::Command(launch) => Self::Command(launch),
            Target::Stream(server) => Self::Stream(server),
            Target::Url {
                url,
                transport,
                headers,
                reach,
                tokens,
            } => {
                let endpoint = Endpoint::new(wire, url, reach, headers, tokens);
                Self::Url(Arc::new(endpoint), transport)
            }
        }
    }
}

/// One attempt to get a session, which may take several links.
pub(super) struct Dialer<'a> {
    context: &'a Arc<Context>,
    address: &'a Address,
    capabilities: Capabilities,
    audience: &'a Arc<Audience>,
    transcript: Arc<Transcript>,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Stateless,
    Handshake,
    LegacySse,
}

impl<'a> Dialer<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        address: &'a Address,
        capabilities: Capabilities,
        audience: &'a Arc<Audience>,
    ) -> Self {
        let transcript = match address {
            Address::Command(launch) => Transcript::of(launch),
            _ => Transcript::default(),
        };
        Self {
            context,
            address,
            capabilities,
            audience,
            transcript: Arc::new(transcript),
        }
    }

    /// The first session, in whatever dialect works.
    pub async fn detect(&self, remembered: Option<Dialect>) -> Result<Held, Failure> {
        let first = remembered.map(|dialect| match dialect.transport {
            Transport::Sse => Way::LegacySse,
            _ if dialect.revision.is_stateless() => Way::Stateless,
            _ => Way::Handshake,
        });
        let detected = self.in_time(async {
            match self.address {
                Address::Url(_, transport) => self.detect_http(*transport, first).await,
                _ => Box::pin(self.detect_on_pipe(first)).await,
            }
        });
        Ok(detected.await?)
    }

    /// Another session with a server that is known to take a handshake.
    pub async fn handshake(&self, transport: Transport, on_401: On401) -> Result<Held, Miss> {
        let way = match transport {
            Transport::Sse => Way::LegacySse,
            _ => Way::Handshake,
        };
        self.in_time(self.attempt(way, on_401)).await
    }

    async fn in_time(
        &self,
        opening: impl Future<Output = Result<Held, Miss>>,
    ) -> Result<Held, Miss> {
        let deadline = self.context.startup_deadline;
        timeout(deadline, opening).await.unwrap_or_else(|_| {
            let error = self.transcript.explain(timed_out(deadline).error);
            Err(Miss::Stop(error.into()))
        })
    }

    fn long_patience(&self) -> Duration {
        LONG_TIMEOUT.min(self.context.startup_deadline / 2)
    }

    async fn attempt(&self, way: Way, on_401: On401) -> Result<Held, Miss> {
        let session = self.link(way, on_401.clone()).await?;
        let terms = match way {
            Way::Stateless => discover(&session).await?,
            _ => initialize(&session, on_401).await?,
        };
        settled(session, terms).await
    }

    async fn link(&self, way: Way, on_401: On401) -> Result<Held, Fault> {
        let start = |link| Session::start(self.context, link, self.capabilities, self.audience);
        self.transcript.clear();
        let (pipe, ends) = match self.address {
            Address::Url(endpoint, _) if way == Way::LegacySse => {
                let limit = self.context.wire.max_message_bytes;
                let (link, events) = LegacySse::open(endpoint.clone(), on_401, limit).await?;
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
            Address::Stream(server) => {
                let stream = server.connect().await.map_err(|error| {
                    Error::new(Code::Unreachable, format!("cannot connect: {error}"))
                })?;
                Pipe::over(stream, self.transcript.clone())
            }
        };
        let session = start(Link::Pipe(pipe));
        self.context.spawn(pipe::run(Arc::clone(&session), ends));
        Ok(session)
    }

    async fn detect_http(&self, transport: Transport, first: Option<Way>) -> Result<Held, Miss> {
        let mut ways = match transport {
            Transport::Sse => vec![Way::LegacySse],
            Transport::Http => vec![Way::Stateless, Way::Handshake],
            _ => vec![Way::Stateless, Way::Handshake, Way::LegacySse],
        };
        ways.sort_by_key(|way| Some(*way) != first);
        let mut misses = Vec::new();
        for &way in &ways {
            // A gateway to an older server may never answer the probe, and a GET on the newer
            // transport never names an endpoint.
            let may_hang = way != Way::Handshake && ways.last() != Some(&way);
            let patience = if may_hang {
                self.long_patience()
            } else {
                Duration::MAX
            };
            let failure = match timeout(patience, self.attempt(way, On401::Refresh)).await {
                Ok(Err(Miss::WrongDialect(failure))) => failure,
                Ok(outcome) => return outcome,
                Err(_) => timed_out(patience),
            };
            misses.push((way, failure));
        }
        Err(Miss::WrongDialect(most_telling(misses)))
    }

    async fn detect_on_pipe(&self, first: Option<Way>) -> Result<Held, Miss> {
        let session = self.link(Way::Handshake, On401::Report).await?;
        let (miss, other_way) = match first {
            Some(Way::Handshake) => match initialize(&session, On401::Report).await {
                Ok(terms) => return settled(session, terms).await,
                Err(miss) => (miss, Way::Stateless),
            },
            _ => {
                let patience = match first {
                    Some(_) => self.long_patience(),
                    None => SHORT_TIMEOUT.min(self.long_patience()),
                };
                match self.probe(&session, patience).await {
                    Ok(Some(terms)) => return settled(session, terms).await,
                    Ok(None) => {
                        session.stop().await;
                        return self.attempt(Way::Stateless, On401::Report).await;
                    }
                    Err(miss) if session.ended.is_cancelled() => (miss, Way::Handshake),
                    Err(miss) => return Err(miss),
                }
            }
        };
        // Some servers exit on a request that they do not know, so the other way gets a new one.
        session.stop().await;
        match self.attempt(other_way, On401::Report).await {
            Err(_) if other_way == Way::Stateless => Err(miss),
            outcome => outcome,
        }
    }

    /// Silence may mean a server that ignores the probe or one that is still starting, so
    /// `initialize` joins the queue behind it. `None`: the server is stateless, but has also taken
    /// the `initialize`, which ties this process to the older era.
    async fn probe(
        &self,
        session: &Arc<Session>,
        patience: Duration,
    ) -> Result<Option<Terms>, Miss> {
        let mut discovery = pin!(discover(session));
        let mut handshake = pin!(initialize(session, On401::Report));
        match timeout(patience, &mut discovery).await {
            Ok(Err(Miss::WrongDialect(_))) => return handshake.await.map(Some),
            Ok(outcome) => return outcome.map(Some),
            Err(_) => {}
        }
        let second_answer = self.long_patience();
        tokio::select! {
            biased;
            discovered = &mut discovery => match discovered {
                Ok(terms) => match timeout(second_answer, handshake).await {
                    Ok(Err(Miss::WrongDialect(_))) => Ok(Some(terms)),
                    _ => Ok(None),
                },
                Err(_) => handshake.await.map(Some),
            },
            initialized = &mut handshake => match initialized {
                Ok(terms) => Ok(Some(terms)),
                Err(miss) => match timeout(second_answer, discovery).await {
                    Ok(Ok(terms)) => Ok(Some(terms)),
                    _ => Err(miss),
                },
            },
        }
    }
}

async fn settled(session: Held, terms: Terms) -> Result<Held, Miss> {
    settle(&session, terms).await.map_err(Miss::Stop)?;
    Ok(session)
}

/// One that time may mend comes first, so that the server is tried again; then the handshake's,
/// which is what most servers expect.
fn most_telling(misses: Vec<(Way, Failure)>) -> Failure {
    let rank = |(way, failure): &(Way, Failure)| {
        let is_passing = failure.error.class() == Class::Transient;
        (!is_passing, *way != Way::Handshake)
    };
    let best = misses.into_iter().min_by_key(rank);
    let mut failure = best.map_or_else(|| Failure::new(Code::NotMcp, "no answer"), |miss| miss.1);
    if failure.error.code() == Code::NotMcp {
        let hint = "check the URL: an MCP endpoint often ends in `/mcp` or `/sse`";
        failure.error = failure.error.with_hint(hint);
    }
    failure
}
