//! Extractors that authenticate the caller. Handlers get tenants and agents only from these.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use mcpkeep::{Actor, Agent, Author, Code, Error, Manager, ServerName, State, Status, Tenant, Via};
use serde::Deserialize;
use utoipa::IntoParams;

use super::input::InPath;
use super::{Api, metering};
use crate::access::auth;
use crate::access::key::{ApiKey, KeyScope};
use crate::problem::Problem;
use crate::telemetry::Origin;

/// A caller with an admin key, whichever tenant it names.
pub(super) struct Admin(pub Manager);

/// An agent whose tools the caller may use, and who that caller is. An agent key is enough.
pub(super) struct UsedAgent(pub Agent, pub Origin);

/// An agent that the caller may change.
pub(super) struct OwnedAgent(pub Agent);

/// The server that the path names, in an [`OwnedAgent`]. It need not exist.
pub(super) struct Server {
    pub agent: Agent,
    name: ServerName,
    pub attempt_wait: Duration,
    /// Whether the caller has an admin key.
    pub is_admin: bool,
}

/// An authenticated caller. As an extractor, it is one with a whole tenant: an admin key, a tenant
/// key or a page login, but not an agent key.
pub(super) struct Caller {
    /// `None` for an admin key that names no tenant, and so means all of them.
    pub tenant: Option<Tenant>,
    /// It records what is done as this caller's doing.
    pub manager: Manager,
    pub key: Arc<ApiKey>,
    /// Whether the key is that of a page login.
    pub is_page: bool,
    pub author: Author,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct AgentPath {
    /// Up to 200 bytes of printable text. An agent exists once it has a server.
    #[param(example = "default", min_length = 1, max_length = 200)]
    agent: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ServerPath {
    /// The server's name. It is normalised to lowercase letters, digits and hyphens.
    #[param(example = "linear", min_length = 1)]
    name: String,
}

impl Caller {
    /// Authenticates the caller, and counts the request against its tenant's limits.
    async fn admit(parts: &mut Parts, api: &Api) -> Result<Self, Problem> {
        let caller = Self::identify(parts, api).await?;
        let Some(tenant) = &caller.tenant else {
            return metering::admit(parts, |peer| api.limiter.admit_admin(peer)).map(|()| caller);
        };
        let settings = tenant.settings().await?;
        metering::admit(parts, |peer| {
            api.limiter.charge(tenant.name(), settings.limits, peer)
        })?;
        // An admin still looks after a suspended tenant's servers, though none can be called.
        if !caller.author.is_admin {
            settings.check_active()?;
        }
        Ok(caller)
    }

    async fn identify(parts: &Parts, api: &Api) -> Result<Self, Problem> {
        let (manager, headers) = (api.manager(), &parts.headers);
        let mut author = Author::default();
        author.is_local = api.options.is_local();
        // A request with a key is judged by that key alone, even if it also has a page login.
        let login = match headers.contains_key(AUTHORIZATION) {
            true => None,
            false => api.page.console_key(headers).await?,
        };
        let is_page = login.is_some();
        let key = match login {
            Some(key) => key,
            None => auth::key_in(&api.service.keys, headers).await?,
        };
        author.is_admin = key.scope == KeyScope::Admin;
        let manager = manager.acting_as(actor(&key, is_page));
        let tenant = auth::tenant_for(&key, headers)?.map(|name| manager.tenant(name));
        Ok(Self {
            tenant: tenant.transpose()?,
            manager,
            key,
            is_page,
            author,
        })
    }

    pub fn tenant(&self) -> Result<&Tenant, Problem> {
        self.tenant.as_ref().ok_or_else(auth::no_tenant)
    }

    async fn agent_in(&self, parts: &mut Parts) -> Result<Agent, Problem> {
        let InPath(AgentPath { agent }) = InPath::from_request_parts(parts, &()).await?;
        auth::agent_for(Some(&self.key), Some(&agent))?;
        let tenant = self.tenant()?;
        Ok(tenant.agent(&agent)?.on_behalf_of(self.author))
    }
}

fn actor(key: &ApiKey, is_page: bool) -> Actor {
    match is_page {
        true => Actor::new(Via::Page, None),
        false => Actor::new(Via::Rest, Some(key.id.clone())),
    }
}

impl Server {
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Waits for a change that also connects. If connecting is slow, this returns the current
    /// status, and the attempt goes on in the background.
    pub async fn after<T: From<Status>>(
        &self,
        change: impl Future<Output = mcpkeep::Result<T>>,
    ) -> mcpkeep::Result<T> {
        if let Ok(outcome) = tokio::time::timeout(self.attempt_wait, Box::pin(change)).await {
            return outcome;
        }
        match self.agent.status(self.name()).await {
            Ok(status) if status.state == State::Connecting => Ok(status.into()),
            // The delay is not in connecting, so the change may not even be stored.
            _ => Err(Error::new(Code::Timeout, "this did not finish in time")
                .with_hint("look at the server's status, and ask again")),
        }
    }
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::admit(parts, api).await?;
        match caller.key.scope {
            KeyScope::Agent { .. } => Err(Problem::forbidden(
                "an agent key reaches only its agent's MCP endpoint, tools and notices",
                "use a key for the whole tenant",
            )),
            _ => Ok(caller),
        }
    }
}

impl FromRequestParts<Arc<Api>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::identify(parts, api).await?;
        match caller.author.is_admin {
            true => metering::admit(parts, |peer| api.limiter.admit_admin(peer))
                .map(|()| Self(caller.manager)),
            false => Err(Problem::forbidden(
                "this needs an admin key",
                "ask whoever runs mcpkeep for one",
            )),
        }
    }
}

impl FromRequestParts<Arc<Api>> for UsedAgent {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::admit(parts, api).await?;
        // The model's tools can add servers from the catalog, which must not get the caller's
        // trust.
        let mut author = caller.author;
        author.only_passes_on = true;
        let agent = caller.agent_in(parts).await?.on_behalf_of(author);
        let (via, key) = match caller.is_page {
            true => (Via::Page, None),
            false => (Via::Rest, Some(caller.key)),
        };
        Ok(Self(agent, Origin::new(via, key, &parts.headers)))
    }
}

impl FromRequestParts<Arc<Api>> for OwnedAgent {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::from_request_parts(parts, api).await?;
        caller.agent_in(parts).await.map(Self)
    }
}

impl FromRequestParts<Arc<Api>> for Server {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::from_request_parts(parts, api).await?;
        let agent = caller.agent_in(parts).await?;
        let InPath(ServerPath { name }) = InPath::from_request_parts(parts, api).await?;
        Ok(Self {
            agent,
            name: ServerName::new(name.trim())
                .map_err(|error| Problem::from(error).about("name"))?,
            attempt_wait: api.options.attempt_wait,
            is_admin: caller.author.is_admin,
        })
    }
}
