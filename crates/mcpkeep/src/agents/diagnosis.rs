//! Trying each step of connecting and signing in, to say which one fails.

use std::sync::Arc;

use mcpkeep_core::hint::{Action, Part, Reader, Worded};
use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::text::{display_url, display_url_text};
use mcpkeep_core::{Class, Code, Error, Result, hint};
use mcpkeep_oauth::{self as oauth, ClientOrigin, Discovered};
use mcpkeep_wire::{Connection, Failure, ListKind, Options, TokenSource};
use serde::Serialize;

use super::{AgentState, servers};
use crate::auth::{Tokens, client};
use crate::supervisor::{Plan, Supervisor};

/// The steps that were taken, in order. It holds no secret.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The first that failed is the one to fix.
    pub steps: Vec<Check>,
}

/// One step of a [`Diagnosis`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `spec`, `command`, `address`, `token`, `connect`, `lists`, `discovery`, `client` or `sign_in`.
    pub step: &'static str,
    /// How it went.
    pub outcome: Outcome,
    /// Each thing that was tried, with what came back.
    pub tried: Vec<String>,
    /// What was learned.
    pub found: String,
    /// Why it failed, with the fix as its hint.
    pub error: Option<Error>,
}

/// How a [`Check`] went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing is wrong here.
    Passed,
    /// It does not apply, needs an earlier step, or cannot be checked.
    Skipped,
    /// This is in the way.
    Failed,
}

impl Worded for Diagnosis {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        for step in &mut self.steps {
            step.error = step.error.take().worded(reader);
        }
        self
    }
}

pub(crate) async fn diagnose(agent: &AgentState, name: &str) -> Result<Diagnosis> {
    let supervisor = agent.get_fresh(name).await?;
    let plan = match supervisor
        .row()
        .and_then(|row| servers::refuse_if_disabled(&supervisor.key, &row))
    {
        Ok(()) => Plan::of(&supervisor).await,
        Err(error) => Err(error),
    };
    let mut steps = Steps {
        supervisor,
        steps: Vec::new(),
    };
    let found = |_: &Plan| "it is readable, and its variables are set".into();
    if let Some(plan) = steps.note("spec", Vec::new(), plan, found) {
        steps.all(&plan).await;
    }
    Ok(Diagnosis { steps: steps.steps })
}

struct Steps {
    supervisor: Arc<Supervisor>,
    steps: Vec<Check>,
}

impl Steps {
    async fn all(&mut self, plan: &Plan) -> Option<()> {
        self.find_target(plan).await?;
        let mut has_token = false;
        if let Some(tokens) = &plan.tokens {
            match tokens.token().await {
                Ok(None) => self.skip("token", "none is stored"),
                Err(error) if error.class() == Class::SignIn => self.skip("token", error.message()),
                token => {
                    has_token = self
                        .note("token", Vec::new(), token, |_| {
                            "one is stored, and in date".into()
                        })
                        .is_some()
                }
            }
        }
        let refusal = match self.connect_and_list(plan).await {
            Ok(()) => None,
            Err(failure) if failure.error.class() == Class::SignIn && plan.tokens.is_some() => {
                Some(failure)
            }
            Err(_) => return None,
        };
        let tokens = plan.tokens.as_ref()?;
        // Some servers let anyone list, and turn away only calls.
        let stored_need = self.supervisor.intent().binding_need();
        match refusal.or(stored_need.map(Failure::from)) {
            Some(refusal) => self.sign_in(tokens, refusal).await,
            None if has_token => self.note("sign_in", Vec::new(), Ok(()), |()| {
                "the server accepts the token".into()
            }),
            None => {
                self.skip("sign_in", "the server did not ask for one");
                Some(())
            }
        }
    }

    async fn find_target(&mut self, plan: &Plan) -> Option<()> {
        let wire = &self.supervisor.env().wire.clone();
        if let Some(launch) = Plan::launch(&plan.spec, plan.row.found_at.clone()) {
            let tried = vec![format!(
                "look up {}",
                self.supervisor.status().command.unwrap_or_default()
            )];
            self.note("command", tried, wire.spawner.locate(&launch), |path| {
                path.display().to_string()
            })?;
        }
        if let Some(remote) = &plan.remote {
            let tried = vec![format!(
                "resolve {}",
                remote.url.host_str().unwrap_or_default()
            )];
            let request = remote.target().request(remote.url.clone());
            let route = wire.http.check_request(&request).await;
            self.note("address", tried, route, |proxy| match proxy {
                Some(proxy) => format!("it is reached through the proxy {}", display_url(proxy)),
                None => "it has an address that this server may use".into(),
            })?;
        }
        Some(())
    }

    async fn connect_and_list(&mut self, plan: &Plan) -> Result<(), Failure> {
        let services = self.supervisor.services.clone();
        let (startup_deadline, capabilities) = (
            plan.spec.startup_deadline(),
            self.supervisor.agent.host.capabilities(),
        );
        let options = Options {
            remembered: None,
            capabilities,
            startup_deadline,
            on_event: Arc::new(drop),
        };
        let opened = match plan.target(&services.settings) {
            Ok(target) => Connection::open(&services.db.env.wire, target, options).await,
            Err(error) => Err(error.into()),
        };
        let tried = vec![match plan.row.spec.display_url() {
            Some(url) => format!("a handshake with {url}"),
            None => "start it, and a handshake".to_owned(),
        }];
        let connection = self.note_request(plan, "connect", tried, opened, |connection| {
            format!(
                "revision {} over {}",
                connection.dialect().revision.as_str(),
                connection.dialect().transport
            )
        })?;
        let (mut tried, mut tools) = (Vec::new(), Ok(0));
        for kind in ListKind::ALL {
            let list = connection.list(kind, startup_deadline).await;
            let answer = list.as_ref().map_or_else(
                |failure| failure.error.to_string(),
                |list| list.items.len().to_string(),
            );
            tried.push(format!("{}: {answer}", kind.method()));
            let withheld = list.iter().flat_map(|list| &list.withheld);
            tried.extend(withheld.map(|item| format!("withheld `{}`: {}", item.name, item.reason)));
            if kind == ListKind::Tools {
                tools = list.map(|list| list.items.len());
            }
        }
        connection.close().await;
        self.note_request(plan, "lists", tried, tools, |count| {
            format!("{count} {}", if *count == 1 { "tool" } else { "tools" })
        })
        .map(drop)
    }

    async fn sign_in(&mut self, tokens: &Tokens, refusal: Failure) -> Option<()> {
        let account = tokens.account.row().ok()?;
        let (mut tried, challenge) = (
            Vec::new(),
            refusal.challenge.as_ref().or(account.challenge.as_ref()),
        );
        let discovered = oauth::discover(
            &self.supervisor.services.accounts.oauth,
            &tokens.remote.target(),
            challenge,
            &mut tried,
        )
        .await;
        let tried = tried
            .into_iter()
            .map(|tried| format!("GET {}: {}", tried.url, tried.outcome))
            .collect();
        let discovered = match discovered {
            Ok(guess) if guess.is_guessed() => {
                self.note_guess(tried, account.last_failure.as_deref())?;
                guess
            }
            discovered => self.note("discovery", tried, discovered, |discovered| {
                let provider = &discovered.provider;
                format!(
                    "issuer {}, tokens from {}",
                    display_url_text(&provider.issuer),
                    display_url(&provider.token_endpoint)
                )
            })?,
        };
        match self.client(tokens, &discovered).await.transpose() {
            Some(client) => drop(self.note("client", Vec::new(), client, String::clone)?),
            None => self.skip("client", "the next sign-in tries the default endpoint"),
        }
        let tried = match tokens.account.progress() {
            SignInProgress::None => Vec::new(),
            SignInProgress::Waiting(link) => vec![match link.expires_at() {
                Some(end) => format!("a link is waiting to be used, until {end:.0}"),
                None => "a link is waiting to be used".to_owned(),
            }],
            _ => vec!["the person has agreed, and the code is being exchanged".to_owned()],
        };
        let stored = self
            .supervisor
            .status()
            .state
            .error()
            .filter(|error| error.class() == Class::SignIn)
            .cloned();
        let lasts =
            |error: &Error| !matches!(error.code(), Code::ClientRequired | Code::OAuthUnavailable);
        self.note(
            "sign_in",
            tried,
            Err(stored.filter(lasts).unwrap_or(refusal.error)),
            |()| String::new(),
        )
    }

    /// Default endpoints never pass, since only a sign-in can show that they exist. They fail if
    /// the last one showed that they do not.
    fn note_guess(&mut self, tried: Vec<String>, last_failure: Option<&Error>) -> Option<()> {
        if let Some(error) = last_failure.filter(|error| error.code() == Code::OAuthUnavailable) {
            return self.note("discovery", tried, Err(error.clone()), |()| String::new());
        }
        self.steps.push(Check {
            step: "discovery",
            outcome: Outcome::Skipped,
            tried,
            found: "there is no OAuth metadata, so /authorize and /token are only a guess".into(),
            error: None,
        });
        Some(())
    }

    /// `None` if one has yet to be registered, at an endpoint that may not exist.
    async fn client(&self, tokens: &Tokens, discovered: &Discovered) -> Result<Option<String>> {
        let redirect_uri = match &tokens.remote.oauth.redirect_uri {
            Some(fixed) => fixed.clone(),
            None => {
                self.supervisor
                    .services
                    .accounts
                    .port
                    .redirect_uri()
                    .await?
            }
        };
        let account = tokens.account.row()?;
        let mut registrations = account.registrations.iter();
        let is_registered = registrations.any(|known| {
            known.issuer == discovered.provider.issuer && known.redirect_uri == redirect_uri
        });
        // Only registering shows whether it works, or whether default endpoints are there at all.
        let refusal = account.last_failure.as_deref().filter(|error| {
            matches!(
                error.code(),
                Code::ClientRequired | Code::RegistrationRefused | Code::OAuthUnavailable
            )
        });
        let how = match (
            client::configured(&tokens.account, &tokens.remote, discovered)?,
            refusal,
        ) {
            (Some(_), _) if tokens.remote.operators_issuer.is_some() => "the operator's client",
            (Some(client), _) if client.origin == ClientOrigin::Configured => {
                "the configured client"
            }
            (Some(_), _) => "the client ID metadata document",
            (None, _) if is_registered => "a stored registration",
            (None, Some(refusal)) => return Err(refusal.clone().context("when last tried")),
            (None, None) if discovered.is_guessed() => return Ok(None),
            (None, None) => "one is registered at the next sign-in",
        };
        Ok(Some(format!("{how}; sign-ins return to {redirect_uri}")))
    }

    /// A server that asks for a sign-in has answered properly, and the later steps follow that up.
    fn note_request<T>(
        &mut self,
        plan: &Plan,
        step: &'static str,
        tried: Vec<String>,
        outcome: Result<T, Failure>,
        found: impl FnOnce(&T) -> String,
    ) -> Result<T, Failure> {
        match &outcome {
            Ok(value) => self.note(step, tried, Ok(()), |()| found(value)),
            Err(failure) if failure.error.class() == Class::SignIn && plan.tokens.is_some() => self
                .note(step, tried, Ok(()), |()| {
                    format!("it answers, and wants a sign-in: {}", failure.error)
                }),
            Err(failure) => self.note(step, tried, Err(failure.error.clone()), |()| String::new()),
        };
        outcome
    }

    fn note<T>(
        &mut self,
        step: &'static str,
        tried: Vec<String>,
        result: Result<T>,
        found: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        let (outcome, found, error) = match &result {
            Ok(value) => (Outcome::Passed, found(value), None),
            Err(error) => {
                let error = self.with_fix(error.clone());
                (Outcome::Failed, error.to_string(), Some(error))
            }
        };
        self.steps.push(Check {
            step,
            outcome,
            tried,
            found,
            error,
        });
        result.ok()
    }

    fn skip(&mut self, step: &'static str, why: &str) {
        self.steps.push(Check {
            step,
            outcome: Outcome::Skipped,
            tried: Vec::new(),
            found: why.to_owned(),
            error: None,
        });
    }

    /// The usual hint suggests a diagnosis, which is no help in one.
    fn with_fix(&self, error: Error) -> Error {
        let error = self
            .supervisor
            .intent()
            .add_hint(error, &self.supervisor.key);
        if !error
            .next_step()
            .is_some_and(|hint| hint.has(Action::Diagnose))
        {
            return error;
        }
        let fix = match error.code() {
            Code::Unreachable => {
                "check the URL, that the server is running, and your network or proxy"
            }
            Code::Timeout => {
                return error.with_hint(hint![
                    "check that the server is not stuck; if it is only slow, raise ",
                    Part::field("startup_timeout")
                ]);
            }
            Code::IssuerUnavailable => "wait for the provider to return; the sign-in is kept",
            _ if error.class() == Class::Transient => {
                "wait, or tell whoever runs the server; mcpkeep keeps trying"
            }
            _ => "tell whoever runs the server what came back",
        };
        error.with_hint(fix)
    }
}
