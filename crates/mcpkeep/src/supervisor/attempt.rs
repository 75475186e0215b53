//! The one way that a connection is built, whatever asked for it.

use std::path::PathBuf;
use std::sync::Arc;

use mcpkeep_core::lifecycle::{Event, Run};
use mcpkeep_core::{Class, Code, Error, Result, ServerSpec};
use mcpkeep_wire::{Connection, Dialect, Failure, Launch, Options, Target, TokenSource, Wire};

use super::children::CountingSpawner;
use super::live::{Chores, Live};
use super::{Intent, Supervisor};
use crate::auth::{Remote, Tokens};
use crate::offer::Listing;
use crate::records::ServerRow;
use crate::shared::Settings;

/// A server's intent, resolved for this process.
pub(crate) struct Plan {
    pub row: Arc<ServerRow>,
    /// With its variables replaced.
    pub spec: ServerSpec,
    pub remote: Option<Arc<Remote>>,
    pub tokens: Option<Arc<Tokens>>,
    /// The account's epoch when this was made.
    pub epoch: u64,
}

impl Plan {
    /// Applies the trust rules, which hold in every process whoever stored the spec.
    pub fn resolve(spec: ServerSpec, settings: &Settings) -> Result<ServerSpec> {
        if spec.trusted {
            return settings.variables.expand_spec(&spec);
        }
        if spec.command.is_some() && !settings.allow_commands {
            return Err(Error::new(
                Code::NotTrusted,
                "this server runs a command, and its author is not trusted",
            )
            .with_hint(
                "the operator can add it with `mcpkeep add`, or pass --allow-commands; in Rust, mark \
                 the spec as trusted",
            ));
        }
        Ok(spec)
    }

    pub fn launch(spec: &ServerSpec, found_at: Option<PathBuf>) -> Option<Launch> {
        let mut launch = Launch::default();
        launch.command = spec.command.clone()?;
        launch.args.clone_from(&spec.args);
        launch.env.clone_from(&spec.env);
        launch.cwd = spec.cwd.as_ref().map(PathBuf::from);
        launch.found_at = found_at;
        Some(launch)
    }

    pub fn target(&self, settings: &Settings) -> Result<Target> {
        if let Some(remote) = &self.remote {
            return Ok(Target::Url {
                url: remote.url.clone(),
                transport: self.spec.transport,
                headers: remote.headers.clone(),
                reach: remote.reach.clone(),
                tokens: self
                    .tokens
                    .clone()
                    .map(|tokens| tokens as Arc<dyn TokenSource>),
            });
        }
        if let Some(launch) = Self::launch(&self.spec, self.row.found_at.clone()) {
            return Ok(Target::Command(launch));
        }
        let server = self
            .spec
            .in_process
            .as_ref()
            .and_then(|name| settings.in_process.get(name));
        server.cloned().map(Target::Stream).ok_or_else(|| {
            Error::new(
                Code::CommandNotFound,
                "this server runs inside another program",
            )
            .with_hint("use it from the program that registers it with its manager")
        })
    }
}

impl Supervisor {
    pub async fn plan(&self) -> Result<Plan> {
        let intent: Intent = self.intent();
        let (row, account_row) = intent.rows()?;
        let settings = &self.shared().settings;
        let spec = Plan::resolve(row.spec_in_force(), settings)?;
        let remote = Remote::of(&spec, settings)?.map(Arc::new);
        let mut tokens = None;
        if let (Some(account), Some(remote)) = (intent.account, remote.clone()) {
            let auth = account
                .build_auth(self.name.as_str(), remote.oauth.redirect_uri.as_deref())
                .await?;
            tokens = Some(Arc::new(Tokens {
                account,
                remote,
                auth,
            }));
        }
        Ok(Plan {
            row,
            spec,
            remote,
            tokens,
            epoch: account_row.map_or(0, |row| row.epoch),
        })
    }

    pub(super) async fn run(self: Arc<Self>, run: Run, make_link: bool) {
        self.children.wait().await;
        // Boxed, so that a connected server does not carry the attempt's state for the rest of its life.
        match Box::pin(self.attempt(run, make_link)).await {
            Ok(live) => self.watch_over(&live).await,
            Err(error) => self.step(Event::Broke(run, error)),
        }
    }

    async fn attempt(self: &Arc<Self>, run: Run, make_link: bool) -> Result<Arc<Live>> {
        let plan = self.plan().await?;
        let chores = Arc::new(Chores::default());
        let (connection, listing) = match self.connect_and_list(run, &plan, &chores).await {
            Ok(connected) => connected,
            Err(failure) if failure.error.class() == Class::SignIn => {
                Box::pin(self.record_challenge(&plan, &failure, false)).await?;
                return Err(Box::pin(self.await_sign_in(&plan, make_link, failure.error)).await);
            }
            Err(failure) => return Err(self.in_context(failure.error)),
        };
        Box::pin(self.remember(&plan, &listing, &chores)).await;
        if let Some(tokens) = &plan.tokens {
            tokens.account.note_accepted().await?;
        }
        if let Some(need) = self.intent().binding_need() {
            self.adopt(&mut self.inner.lock(), run, listing);
            connection.close().await;
            return Err(Box::pin(self.await_sign_in(&plan, make_link, need)).await);
        }
        let revision = connection.dialect().revision.as_str();
        let live = Arc::new(Live::new(run, connection, plan, chores));
        let mut inner = self.inner.lock();
        if self.adopt(&mut inner, run, listing) {
            (inner.live, inner.progress) = (Some(live.clone()), None);

            self.step_locked(&mut inner, Event::Connected(run, revision));
        }
        Ok(live)
    }

    async fn connect_and_list(
        self: &Arc<Self>,
        run: Run,
        plan: &Plan,
        chores: &Arc<Chores>,
    ) -> Result<(Connection, Arc<Listing>), Failure> {
        let shared = self.shared();
        let options = Options {
            remembered: self.remembered_dialect(),
            capabilities: self.roster.capabilities(),
            startup_deadline: plan.spec.startup_deadline(),
            on_event: self.listener(run, chores.clone()),
        };
        let counts = [self.children.clone(), shared.tasks.clone()];
        let spawner = Arc::new(CountingSpawner {
            spawner: shared.wire.spawner.clone(),
            counts,
        });
        let wire = Wire {
            spawner,
            ..shared.wire.clone()
        };
        let connection = Connection::open(&wire, plan.target(&shared.settings)?, options).await?;
        match self.list_all(&connection, plan, chores).await {
            Ok(listing) => Ok((connection, listing)),
            Err(failure) => {
                connection.close().await;
                Err(failure)
            }
        }
    }

    /// Makes the link first, so that the notice finds it. Returns the error that ends the attempt.
    async fn await_sign_in(&self, plan: &Plan, make_link: bool, need: Error) -> Error {
        let error = self.offer_link(plan, make_link, need).await;
        if error.class() != Class::SignIn {
            return error;
        }
        self.tell_of_need(plan, error.code())
            .await
            .err()
            .unwrap_or(error)
    }

    fn remembered_dialect(&self) -> Option<Dialect> {
        self.offer().listing().map(|listing| listing.dialect)
    }

    /// Some failures are final for a new server, and passing for one that is known to have worked.
    pub(super) fn in_context(&self, error: Error) -> Error {
        match error.code() {
            // A proxy's 404 during a deployment.
            Code::NotMcp if self.remembered_dialect().is_some() => {
                error.with_code(Code::ServerError)
            }
            // A server that cannot list now may do so later.
            Code::Rpc => error.with_code(Code::ServerError),
            _ => error,
        }
    }
}
