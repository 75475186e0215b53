//! Who is calling, and what they reach. Handlers get tenants and agents only from here.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use mcpkeep::{Agent, ApiKey, Author, Code, Error, KeyScope, ServerName, State, Status, Tenant};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::input::InPath;
use crate::http::auth;
use crate::http::limits::Meter;
use crate::http::problem::Problem;
use crate::telemetry::{Origin, Via};

/// An admin key, a tenant's key, or a browser's console login. Never an agent key.
pub(super) struct Owner(Caller);

/// An admin key. Whichever tenant it names is beside the point.
pub(super) struct Admin;

/// An agent that the caller may use, which an agent key may too.
pub(super) struct UsedAgent(pub Agent);

/// A [`UsedAgent`], and who is calling it.
pub(super) struct CalledAgent(pub Agent, pub Origin);

/// An agent that the caller may change.
pub(super) struct OwnedAgent(pub Agent);

/// One name in an [`OwnedAgent`]. There need not be such a server.
pub(super) struct Server {
    pub agent: Agent,
    name: ServerName,
    author: Author,
    attempt_wait: Duration,
}

struct Caller {
    /// `None` for an admin key that names none.
    tenant: Option<Tenant>,
    key: Arc<ApiKey>,
    /// The key is a browser's login.
    is_page: bool,
    author: Author,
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
    /// Counts the request against its tenant's limits, once however often it is asked.
    async fn admit(parts: &mut Parts, api: &Api) -> Result<Self, Problem> {
        let caller = Self::identify(parts, api).await?;
        if let Some(tenant) = &caller.tenant
            && parts.extensions.get::<Arc<Meter>>().is_none()
        {
            parts.extensions.insert(api.limiter.charge(tenant.name())?);
        }
        Ok(caller)
    }

    async fn identify(parts: &Parts, api: &Api) -> Result<Self, Problem> {
        let (manager, headers) = (api.manager(), &parts.headers);
        let mut author = Author::default();
        author.is_local = api.is_local;
        // A key that is presented decides alone, even a bad one.
        let login = match headers.contains_key(AUTHORIZATION) {
            true => None,
            false => api.page.console_key(headers).await?,
        };
        let is_page = login.is_some();
        let key = match login {
            Some(key) => key,
            None => auth::key_in(manager, headers).await?,
        };
        author.is_admin = key.scope == KeyScope::Admin;
        let tenant = auth::tenant_for(&key, headers)?.map(|name| manager.tenant(name));
        Ok(Self {
            tenant: tenant.transpose()?,
            key,
            is_page,
            author,
        })
    }

    fn only_agent(&self) -> Option<&str> {
        match &self.key.scope {
            KeyScope::Agent { agent, .. } => Some(agent),
            _ => None,
        }
    }

    async fn agent_in(&self, parts: &mut Parts) -> Result<Agent, Problem> {
        let InPath(AgentPath { agent }) = InPath::from_request_parts(parts, &()).await?;
        if self.only_agent().is_some_and(|only| only != agent) {
            return Err(Problem::forbidden(
                "this key is for another agent",
                "name the key's own agent, or use a key for the whole tenant",
            ));
        }
        let tenant = self.tenant.as_ref().ok_or_else(auth::no_tenant)?;
        Ok(tenant.agent(&agent)?.on_behalf_of(self.author))
    }
}

impl Owner {
    pub fn tenant(&self) -> Result<&Tenant, Problem> {
        self.named_tenant().ok_or_else(auth::no_tenant)
    }

    /// `None` for an admin key that names no tenant, and so means all of them.
    pub fn named_tenant(&self) -> Option<&Tenant> {
        self.0.tenant.as_ref()
    }

    pub fn is_admin(&self) -> bool {
        self.0.author.is_admin
    }

    pub fn is_page(&self) -> bool {
        self.0.is_page
    }

    /// Ends when the caller's key is revoked.
    pub async fn revoked(self) {
        self.0.key.revoked().await;
    }
}

impl Server {
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    pub fn attempt_wait(&self) -> Duration {
        self.attempt_wait
    }

    /// The outcome of a change that goes on to connect, or the status as it stands if connecting
    /// takes long. The attempt goes on either way.
    pub async fn after<T: From<Status>>(
        &self,
        change: impl Future<Output = mcpkeep::Result<T>>,
    ) -> mcpkeep::Result<T> {
        if let Ok(outcome) = tokio::time::timeout(self.attempt_wait, Box::pin(change)).await {
            return outcome;
        }
        match self.agent.status(self.name()).await {
            Ok(status) if status.state == State::Connecting => Ok(status.into()),
            // It is held up by something else, so the change may not even be stored.
            _ => Err(Error::new(Code::Timeout, "this did not finish in time")
                .with_hint("look at the server's status, and ask again")),
        }
    }

    /// The agent, for storing a spec that the caller did not write.
    pub fn passing_on(&self) -> Agent {
        passing_on(&self.agent, self.author)
    }
}

fn passing_on(agent: &Agent, mut author: Author) -> Agent {
    author.only_passes_on = true;
    agent.on_behalf_of(author)
}

impl FromRequestParts<Arc<Api>> for Owner {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::admit(parts, api).await?;
        match caller.only_agent() {
            None => Ok(Self(caller)),
            Some(_) => Err(Problem::forbidden(
                "an agent key reaches only its agent's MCP endpoint, tools and notices",
                "use a key for the whole tenant",
            )),
        }
    }
}

impl FromRequestParts<Arc<Api>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        match Caller::identify(parts, api).await?.author.is_admin {
            true => Ok(Self),
            false => Err(Problem::forbidden(
                "this needs an admin key",
                "make one with `mcpkeep key create --admin`",
            )),
        }
    }
}

impl FromRequestParts<Arc<Api>> for UsedAgent {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let CalledAgent(agent, _) = CalledAgent::from_request_parts(parts, api).await?;
        Ok(Self(agent))
    }
}

impl FromRequestParts<Arc<Api>> for CalledAgent {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = Caller::admit(parts, api).await?;
        // The only specs that its tools can store are the catalog's.
        let agent = passing_on(&caller.agent_in(parts).await?, caller.author);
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
        let Owner(caller) = Owner::from_request_parts(parts, api).await?;
        caller.agent_in(parts).await.map(Self)
    }
}

impl FromRequestParts<Arc<Api>> for Server {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let owner = Owner::from_request_parts(parts, api).await?;
        let agent = owner.0.agent_in(parts).await?;
        let InPath(ServerPath { name }) = InPath::from_request_parts(parts, api).await?;
        Ok(Self {
            agent,
            name: ServerName::new(name.trim())
                .map_err(|error| Problem::from(error).about("name"))?,
            author: owner.0.author,
            attempt_wait: api.options.attempt_wait,
        })
    }
}
