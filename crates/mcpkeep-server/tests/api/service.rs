//! A running service with a store of its own.

use std::ops::Deref;
use std::sync::Arc;

use mcpkeep::{Agent, DEFAULT_NAME, Manager, ManagerBuilder, Proxy};
use mcpkeep_server::{ApiKeys, Endpoint, HttpOptions, HttpServer, KeyScope};
use mcpkeep_testkit::{
    Browser, IssuerBuilder, MemoryNetwork, MemorySpawner, ServerBuilder, TestIssuer, TestServer,
    Tool, root_certificate_pem,
};
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::Client;
use crate::document::Document;

pub const AGENT: &str = "/v1/agents/default";
pub const SERVERS: &str = "/v1/agents/default/servers";
/// The server that most tests are about.
pub const BOX: &str = "/v1/agents/default/servers/box";

/// It dereferences to a client with a key for the tenant `default`.
pub struct Service {
    pub manager: Manager,
    /// Not the service's own instance, so revoking through it shows that the service follows.
    pub keys: ApiKeys,
    pub network: Arc<MemoryNetwork>,
    pub spawner: Arc<MemorySpawner>,
    pub stop: CancellationToken,
    client: Client,
    _stopping: DropGuard,
    _home: TempDir,
}

impl Service {
    pub async fn start() -> Self {
        Self::start_with(|_| {}, |builder| builder).await
    }

    pub async fn start_with(
        configure: impl FnOnce(&mut HttpOptions),
        adjust: impl FnOnce(ManagerBuilder) -> ManagerBuilder,
    ) -> Self {
        let mut options = HttpOptions::default();
        options.listen.set_port(0);
        options.attempt_wait *= 4;
        options.catalog = mcpkeep::Catalog::empty();
        configure(&mut options);
        let server = HttpServer::bind(options).await.unwrap();
        let home = TempDir::new().unwrap();
        let (network, spawner) = (MemoryNetwork::new(), MemorySpawner::new());
        let builder = Manager::builder()
            .home(home.path().join("home"))
            .network(network.clone())
            .spawner(spawner.clone())
            .proxy(Proxy::None)
            .root_certificates(root_certificate_pem())
            .redirect_uri(server.redirect_uri())
            .answer_callbacks(false);
        let manager = adjust(builder).build().await.unwrap();

        let (address, stop) = (server.address(), CancellationToken::new());
        let (endpoint, stopped) = (Endpoint::new(manager.clone()), stop.clone());
        tokio::spawn(async move { server.run(&endpoint, stopped.cancelled()).await });
        let tenant = DEFAULT_NAME.into();
        let keys = ApiKeys::new(&manager);
        let key = keys.create(KeyScope::Tenant { tenant }).await.unwrap();
        let client = Client::new(address, Document::fetch(address).await);
        Self {
            client: client.with_key(key.key.expose()),
            manager,
            keys,
            network,
            spawner,
            _stopping: stop.clone().drop_guard(),
            stop,
            _home: home,
        }
    }

    /// The agent `default`, as the operator has it.
    pub fn agent(&self) -> Agent {
        let tenant = self.manager.tenant(DEFAULT_NAME).unwrap();
        tenant.agent(DEFAULT_NAME).unwrap()
    }

    async fn client_for(&self, scope: KeyScope) -> Client {
        let new = self.keys.create(scope).await.unwrap();
        self.with_key(new.key.expose())
    }

    pub async fn admin(&self) -> Client {
        self.client_for(KeyScope::Admin).await
    }

    pub async fn tenant(&self, name: &str) -> Client {
        let tenant = name.into();
        self.client_for(KeyScope::Tenant { tenant }).await
    }

    pub async fn agent_key(&self, name: &str) -> Client {
        let (tenant, agent) = (DEFAULT_NAME.into(), name.into());
        self.client_for(KeyScope::Agent { tenant, agent }).await
    }

    /// A server at `https://{name}.test` with the tools `echo`, `count` and `fail`.
    pub fn server(
        &self,
        name: &str,
        adjust: impl FnOnce(ServerBuilder) -> ServerBuilder,
    ) -> TestServer {
        let builder = TestServer::builder().tools([Tool::echo(), Tool::count(), Tool::fail()]);
        let server = adjust(builder).in_memory(&format!("https://{name}.test"));
        self.network.mount(&server);
        server
    }

    /// As [`Service::server`], and added as `box`.
    pub async fn add_box(&self, adjust: impl FnOnce(ServerBuilder) -> ServerBuilder) -> TestServer {
        let server = self.server("box", adjust);
        self.put(BOX, json!({"url": server.url()})).await.ok();
        server
    }

    pub fn issuer(&self, builder: IssuerBuilder) -> TestIssuer {
        let issuer = builder.in_memory("https://issuer.test");
        self.network.mount(&issuer);
        issuer
    }

    /// Allows the sign-in in a status, and gives the callback URL without visiting it.
    pub async fn approve(&self, status: &serde_json::Value) -> String {
        let link = status["auth_url"].as_str();
        let link = link.unwrap_or_else(|| panic!("no link in {status}"));
        Browser::on(&self.network).approve(link).await
    }
}

impl Deref for Service {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
