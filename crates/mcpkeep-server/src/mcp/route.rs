//! What a host is connected to: a whole agent, or one of its servers under that server's own names.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcpkeep::hint::Worded;
use mcpkeep::protocol::{Capabilities, Ending, Notification, Object, Revision, ServerListing};
use mcpkeep::{Agent, Code, Entry, Error, Json, ListKind, Manager, Result, ServerName, Toolset};
use mcpkeep_wire::Budget;
use serde_json::json;
use tokio::time::timeout;

use crate::cluster::Topic;
use crate::compat::{self, TOOLS_CALL, capabilities};
use crate::digest::digest;
use crate::hints::SingleServerReader;
use crate::mcp::Service;
use crate::mcp::{first_listing, resources};
use crate::telemetry::{CallRecorder, Origin};

static OUR_IDENTITY: LazyLock<Json> =
    LazyLock::new(|| json!({"name": "mcpkeep", "version": env!("CARGO_PKG_VERSION")}).into());

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(15);

/// One for each of [`ListKind::ALL`].
pub(crate) type Fingerprints = [u64; 4];

pub(crate) struct Route {
    pub service: Arc<Service>,
    pub agent: Agent,
    pub only: Option<ServerName>,
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        // Not by `names`, one of which is usually empty: glibc is slow to compare empty strings.
        self.only == other.only
            && self.agent.name() == other.agent.name()
            && self.agent.tenant_name() == other.agent.tenant_name()
    }
}

impl Route {
    pub fn manager(&self) -> &Manager {
        &self.service.config.manager
    }

    pub fn toolset(&self) -> Toolset {
        (self.service.config.toolset)(&self.agent)
    }

    /// What servers are told of a host's declaration on this route.
    pub fn relayed(&self, declared: &Json) -> Capabilities {
        match self.only {
            Some(_) => Capabilities::transparent(declared),
            None => Capabilities::relayable(declared),
        }
    }

    /// Passes a host's notification on, if there is one server that it can be meant for.
    pub async fn notify(&self, notification: Notification, host: Option<&Capabilities>) {
        if let Some(server) = self
            .only
            .as_ref()
            .filter(|_| compat::is_passed_on(&notification.method))
        {
            let sending = self
                .agent
                .gateway()
                .notify(server.as_str(), notification, host);
            let _ = timeout(NOTIFY_TIMEOUT, Box::pin(sending)).await;
        }
    }

    pub fn budget(&self) -> Budget {
        self.manager().budget().for_tenant(self.agent.tenant_name())
    }

    pub fn topic(&self, name: &str) -> Topic {
        self.service.bus.topic(&self.agent, name)
    }

    /// Tenant, agent and server: what a sealed value is bound to.
    pub fn names(&self) -> [&str; 3] {
        let only = self.only.as_ref().map_or("", ServerName::as_str);
        [self.agent.tenant_name(), self.agent.name(), only]
    }

    /// Records a request that did not run because too many were under way, if it is a tool call.
    pub fn record_overloaded(&self, origin: &Origin, method: &str, params: &Object) {
        if method == TOOLS_CALL {
            let telemetry = &self.service.config.telemetry;
            let error = Error::new(Code::Overloaded, "too many requests are under way");
            CallRecorder::start(telemetry, &self.agent, origin, &mut params.clone())
                .end(Ending::Error(&error));
        }
    }

    /// Errors are worded later for a model that has mcpkeep's own tools. A route to one server has
    /// none, so here the hint is worded now, and replaced by that text.
    pub fn word_hint(&self, error: Error) -> Error {
        let error = error.worded(&SingleServerReader);
        match error
            .hint()
            .filter(|_| self.only.is_some())
            .map(str::to_owned)
        {
            Some(text) => error.with_hint(text),
            None => error,
        }
    }

    /// Starts the background connections. Says whether no first attempt can be under way.
    pub async fn connect(&self) -> Result<bool> {
        match &self.only {
            None => self.agent.wait_settled(Duration::ZERO).await,
            Some(server) => {
                let status = self.agent.check(server.as_str(), Duration::ZERO).await?;
                Ok(status.state.is_ready())
            }
        }
    }

    pub fn includes(&self, server: &ServerName) -> bool {
        self.only.as_ref().is_none_or(|only| only == server)
    }

    pub async fn listings(&self) -> Result<Vec<Arc<ServerListing>>> {
        let mut listings = self.agent.gateway().listings().await?;
        listings.retain(|listing| self.includes(listing.server()));
        Ok(listings)
    }

    /// As [`Route::listings`]. A single server's list of this kind is the one that it gives `host`.
    pub async fn listings_for(
        &self,
        kind: ListKind,
        host: &Capabilities,
    ) -> Result<Vec<Arc<ServerListing>>> {
        let Some(server) = &self.only else {
            return self.listings().await;
        };
        let (gateway, wait) = (self.agent.gateway(), self.service.config.first_list_wait);
        let listing = gateway.listing_for(server.as_str(), kind, host, wait).await;
        Ok(listing.into_iter().collect())
    }

    /// Whether this server is spoken to in the stateless era on behalf of `host`.
    pub async fn is_stateless(&self, server: &str, host: &Capabilities) -> bool {
        let told = self
            .agent
            .gateway()
            .server_for(server, host, Duration::ZERO);
        told.await.is_some_and(|(_, is_stateless)| is_stateless)
    }

    async fn only_listing(&self) -> Option<Arc<ServerListing>> {
        self.agent.offer(self.only.as_ref()?.as_str()).await.ok()
    }

    /// The name and version that we go by here.
    pub async fn identity(&self) -> Json {
        let listing = self.only_listing().await;
        let own = listing.and_then(|listing| listing.info()?.info.clone());
        own.filter(Json::is_object)
            .unwrap_or_else(|| OUR_IDENTITY.clone())
    }

    /// What the one server declares, if this route has one and it has been listed.
    async fn declared(&self) -> Option<Object> {
        Object::parse(&self.only_listing().await?.info()?.capabilities).ok()
    }

    /// Whether [`Route::introduce`] would name this capability.
    pub async fn has(&self, capability: &str) -> bool {
        let declared = self.declared().await;
        declared.is_none_or(|declared| declared.object(capability).is_some())
    }

    /// Adds the capabilities and instructions to a result of `initialize` or `server/discover`. Also
    /// returns the name and version that we go by.
    pub async fn introduce(
        &self,
        mut result: Object,
        revision: Revision,
        host: &Capabilities,
    ) -> Result<(Object, Json)> {
        let (mut declared, mut identity) = (capabilities::of_agent(revision), None);
        let instructions = match &self.only {
            None => {
                self.connect().await?;
                let ours = self.toolset().instructions().await?;
                Some(ours + &resources::views::instructions(self, host).await?)
            }
            Some(server) => {
                first_listing::wait(self).await?;
                let wait = self.service.config.first_list_wait;
                match self
                    .agent
                    .gateway()
                    .server_for(server.as_str(), host, wait)
                    .await
                {
                    Some((told, is_stateless)) => {
                        declared =
                            capabilities::of_server(&told.capabilities, is_stateless, revision);
                        identity = told.info;
                        told.instructions
                    }
                    None => self.why_not_listed(server).await?,
                }
            }
        };
        result.set("capabilities", declared);
        if let Some(instructions) = instructions {
            result.set("instructions", Json::of(&instructions));
        }
        Ok((result, identity.unwrap_or_else(|| OUR_IDENTITY.clone())))
    }

    /// A route to one server has none of mcpkeep's own tools, so if the server is not connected, the
    /// instructions are the only place to say why.
    async fn why_not_listed(&self, server: &ServerName) -> Result<Option<String>> {
        let state = self.agent.status(server.as_str()).await?.state;
        let error = state.error().cloned().map(|error| self.word_hint(error));
        let hint = error.as_ref().and_then(|error| error.hint());
        Ok(hint.map(|hint| format!("The server `{server}` is not connected yet: {hint}")))
    }

    /// The cached definition of a server's tool.
    pub async fn remembered_tool(&self, name: &str) -> Option<Entry> {
        if let Some(listing) = self.only_listing().await {
            return listing.find(ListKind::Tools, name).cloned();
        }
        let (server, _) = name.split_once('_').filter(|_| self.only.is_none())?;
        let listing = self.agent.offer(server).await.ok()?;
        listing.find_exposed(ListKind::Tools, name).cloned()
    }

    pub async fn fingerprints(&self) -> Result<Fingerprints> {
        let listings = self.listings().await?;
        let mut prints = ListKind::ALL.map(|kind| {
            let named = listings
                .iter()
                .map(|listing| [listing.server().as_str(), listing.fingerprint(kind)]);
            digest(named.filter(|[_, print]| !print.is_empty()).flatten()) as u64
        });
        if self.only.is_none() {
            let tools = self.toolset().fingerprint().await?;
            prints[ListKind::Tools as usize] = digest([tools.as_str()]) as u64;
        }
        Ok(prints)
    }
}
