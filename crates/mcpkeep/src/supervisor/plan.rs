//! A server's intent, resolved for this process: all that is needed to connect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpkeep_core::hint::Part;
use mcpkeep_core::sensitive::{is_secret_label, is_setting};
use mcpkeep_core::{Code, Error, References, Result, ServerSpec, Variables, hint};
use mcpkeep_store::{Scan, Version};
use mcpkeep_wire::shared::Sharing;
use mcpkeep_wire::{Launch, Target, TokenSource};

use super::{ServerSettings, Services, Supervisor};
use crate::auth::{Remote, Tokens};
use crate::db::{Row, ServerRow};
use crate::env::secret_sources;

pub(crate) struct Plan {
    pub row: Arc<ServerRow>,
    /// With its variables replaced.
    pub spec: ServerSpec,
    /// With the values that were read from files and commands.
    pub variables: Variables,
    pub launch: Option<Launch>,
    /// The version of `row`.
    version: Version,
    pub remote: Option<Arc<Remote>>,
    pub tokens: Option<Arc<Tokens>>,
    /// The account's epoch when this was made.
    pub epoch: u64,
}

impl Plan {
    pub async fn of(supervisor: &Supervisor) -> Result<Self> {
        let (intent, services) = (supervisor.intent(), &supervisor.services);
        let (row, account_row) = intent.rows()?;
        let spec = row.effective_spec();
        let variables = Self::variables(&spec, services).await?;
        let spec = Self::resolve(spec, &variables, &services.settings)?;
        let mut launch = Self::launch(&spec, row.found_at.clone());
        if let Some(launch) = &mut launch {
            launch.secrets = variables.source_values().cloned().collect();
            if services.settings.pass_env && spec.trusted {
                pass_env(launch);
            } else if spec.inherit_env {
                let withheld = Box::pin(variables_of_others(supervisor, &row)).await?;
                launch.inherit_all(|name| withheld.contains(name) && may_hold_key(name));
            }
        }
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
            variables,
            launch,
            version: intent.version,
            remote,
            tokens,
            epoch,
        })
    }

    /// The values for a spec's references. This reads its files, and runs its commands.
    pub async fn variables(spec: &ServerSpec, services: &Services) -> Result<Variables> {
        let spawner = &*services.db.env.wire.spawner;
        Box::pin(secret_sources::read(
            spec,
            &services.settings.variables,
            spawner,
        ))
        .await
    }

    /// Applies the trust rules, which every process enforces whoever stored the spec.
    pub fn resolve(
        spec: ServerSpec,
        variables: &Variables,
        settings: &ServerSettings,
    ) -> Result<ServerSpec> {
        if spec.trusted {
            return variables.expand_spec(&spec);
        }
        spec.refuse_certificate_files()?;
        if spec.inherit_env {
            let message = "this server inherits the environment, and its author is not trusted";
            let hint = hint!["leave out ", Part::field("inherit_env")];
            return Err(Error::new(Code::NotTrusted, message).with_hint(hint));
        }
        if spec.command.is_some() && !settings.allow_commands {
            let message = "this server runs a command, and its author is not trusted";
            let hint = hint![Part::for_operator("add it as a trusted spec")].or(hint![
                "allow commands with ",
                Part::setting("allow_commands")
            ]);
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
                client_certificate: remote.client_certificate.clone(),
                tokens: self
                    .tokens
                    .clone()
                    .map(|tokens| tokens as Arc<dyn TokenSource>),
            });
        }
        if let Some(launch) = self.launch.clone() {
            return Ok(match self.spec.shared {
                false => Target::Command(launch),
                true => Target::Shared(Box::new(Sharing {
                    broker_command: settings.broker_command.clone(),
                    server_id: self.row.id.clone(),
                    launch,
                    generation: self.row.identity(),
                    as_of: self.version,
                })),
            });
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

/// Every process has the base variables, so one of those is no sign that the spec's is overridden.
fn pass_env(launch: &mut Launch) {
    launch.inherit_all(|_| true);
    let base = launch.inherited.take().unwrap_or_default();
    launch.inherit_all(|_| false);
    for (name, ours) in launch.inherited.iter().flatten() {
        if let (Some(value), false) = (launch.env.get_mut(name), base.contains_key(name)) {
            *value = ours.to_string_lossy().into_owned().into();
        }
    }
}

/// The variables that the tenant's other servers refer to, and this one does not. A variable that
/// holds one server's key is not for every server to read.
async fn variables_of_others(supervisor: &Supervisor, own: &ServerRow) -> Result<BTreeSet<String>> {
    let servers = Scan::kind(ServerRow::KIND).tenant(&supervisor.key.tenant);
    let rows = supervisor.services.db.all::<ServerRow>(servers).await?;
    let of = |row: &ServerRow| References::of(&row.spec()).variables;
    let all: BTreeSet<_> = rows
        .iter()
        .flat_map(|stored| &stored.row)
        .flat_map(of)
        .collect();
    Ok(&all - &of(own))
}

/// A setting or a path is no key, and a server that lacked `AWS_PROFILE` or `KUBECONFIG` would fall
/// back to another account.
fn may_hold_key(variable: &str) -> bool {
    let value = std::env::var(variable).unwrap_or_default();
    !Path::new(&value).is_absolute() && (is_secret_label(variable) || !is_setting(variable, &value))
}
