//! A server's intent, resolved for this process: all that is needed to connect.

use std::path::PathBuf;
use std::sync::Arc;

use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, ServerSpec, hint};
use mcpkeep_wire::{Launch, Target, TokenSource};

use super::{ServerSettings, Supervisor};
use crate::auth::{Remote, Tokens};
use crate::db::ServerRow;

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
    pub async fn of(supervisor: &Supervisor) -> Result<Self> {
        let (intent, services) = (supervisor.intent(), &supervisor.services);
        let (row, account_row) = intent.rows()?;
        let spec = Self::resolve(row.effective_spec(), &services.settings)?;
        let remote = Remote::of(&spec, &services.accounts)?.map(Arc::new);
        let mut tokens = None;
        if let (Some(account), Some(remote)) = (intent.account, remote.clone()) {
            let redirect_uri = remote.oauth.redirect_uri.as_deref();
            let auth = account
                .build_auth(supervisor.name.as_str(), redirect_uri)
                .await?;
            tokens = Some(Arc::new(Tokens {
                account,
                remote,
                auth,
            }));
        }
        let epoch = account_row.map_or(0, |row| row.epoch);
        Ok(Self {
            row,
            spec,
            remote,
            tokens,
            epoch,
        })
    }

    /// Applies the trust rules, which every process enforces whoever stored the spec.
    pub fn resolve(spec: ServerSpec, settings: &ServerSettings) -> Result<ServerSpec> {
        if spec.trusted {
            return settings.variables.expand_spec(&spec);
        }
        if spec.command.is_some() && !settings.allow_commands {
            let message = "this server runs a command, and its author is not trusted";
            let hint = hint![
                "add it as a trusted spec, or allow commands with ",
                Part::setting("allow_commands")
            ];
            return Err(Error::new(Code::NotTrusted, message).with_hint(hint));
        }
        Ok(spec)
    }

    /// How to start a local server. `None` for any other.
    pub fn launch(spec: &ServerSpec, found_at: Option<PathBuf>) -> Option<Launch> {
        let mut launch = Launch::default();
        launch.command = spec.command.clone()?;
        launch.args.clone_from(&spec.args);
        launch.env.clone_from(&spec.env);
        launch.cwd = spec.cwd.as_ref().map(PathBuf::from);
        launch.found_at = found_at;
        Some(launch)
    }

    /// What the wire crate is to connect to.
    pub fn target(&self, settings: &ServerSettings) -> Result<Target> {
        if let Some(remote) = &self.remote {
            return Ok(Target::Url {
                url: remote.url.clone(),
                transport: self.spec.transport,
                headers: remote.headers.clone(),
                address_policy: remote.address_policy.clone(),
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
