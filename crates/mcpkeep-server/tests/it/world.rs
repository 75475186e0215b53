//! A manager with its endpoint on loopback, and hosts to connect to it.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::system::SystemClock;
use mcpkeep::{
    Agent, Clock, DEFAULT_NAME, KeyPlace, Manager, ManagerBuilder, MasterKey, OsRandom, Proxy,
    ServerSpec, Status,
};
use mcpkeep_server::{ApiKeys, Endpoint, HttpOptions, HttpServer, KeyScope};
use mcpkeep_testkit::{
    FaultyStore, MemorySpawner, MemoryStore, ServerBuilder, TestClock, TestServer, Tool,
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::host::{Host, Way};
use crate::raw_http::{Client, Response};

/// A wait that nothing which works outlasts.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub struct World {
    pub manager: Manager,
    /// Not the service's own instance, so revoking through it shows that the service follows.
    pub keys: ApiKeys,
    pub agent: Agent,
    pub endpoint: Endpoint,
    pub clock: Arc<TestClock>,
    pub store: Arc<FaultyStore>,
    pub spawner: Arc<MemorySpawner>,
    /// Has a key to the default tenant.
    pub client: Client,
    master_key: MasterKey,
    serving: JoinHandle<()>,
    stop: Option<DropGuard>,
}

/// What a test changes about its world.
pub struct Setup {
    pub http: HttpOptions,
    pub endpoint: fn(Endpoint) -> Endpoint,
    pub manager: Box<dyn FnOnce(ManagerBuilder) -> ManagerBuilder>,
}

impl Default for Setup {
    fn default() -> Self {
        let mut http = HttpOptions::default();
        http.listen.set_port(0);
        http.drain = 2 * TIMEOUT;
        Self {
            http,
            endpoint: |endpoint| endpoint,
            manager: Box::new(|builder| builder),
        }
    }
}

impl World {
    pub async fn new() -> Self {
        Self::set_up(Setup::default()).await
    }

    pub async fn with(endpoint: fn(Endpoint) -> Endpoint) -> Self {
        Self::set_up(Setup {
            endpoint,
            ..Setup::default()
        })
        .await
    }

    pub async fn set_up(setup: Setup) -> Self {
        let clock = Arc::new(TestClock::starting_at(SystemClock.now()));
        let store = FaultyStore::new(MemoryStore::new(clock.clone()));
        Self::open(setup, clock, store, MasterKey::generate(&OsRandom)).await
    }

    /// Another process on the same store, which knows nothing that this one holds in memory.
    pub async fn replica(&self) -> Self {
        let (clock, store) = (self.clock.clone(), self.store.clone());
        Self::open(Setup::default(), clock, store, self.master_key.clone()).await
    }

    async fn open(
        setup: Setup,
        clock: Arc<TestClock>,
        store: Arc<FaultyStore>,
        master_key: MasterKey,
    ) -> Self {
        let server = HttpServer::bind(setup.http).await.unwrap();
        let spawner = MemorySpawner::new();
        let builder = Manager::builder()
            .store(store.clone())
            .master_key(KeyPlace::Given(master_key.clone()))
            .clock(clock.clone())
            .spawner(spawner.clone())
            .proxy(Proxy::default())
            .redirect_uri(server.redirect_uri());
        let manager = (setup.manager)(builder).build().await.unwrap();
        // An endpoint that waited where it should not would outlast the test's patience.
        let endpoint = Endpoint::new(manager.clone()).first_list_wait(2 * TIMEOUT);
        let endpoint = (setup.endpoint)(endpoint.sign_in_wait(2 * TIMEOUT));
        let tenant = DEFAULT_NAME.to_owned();
        let keys = ApiKeys::new(&manager);
        let key = keys.create(KeyScope::Tenant { tenant }).await.unwrap();
        let client = Client::new(server.address()).key(key.key.expose());
        let (stop, served) = (CancellationToken::new(), endpoint.clone());
        let stopped = stop.clone().cancelled_owned();
        Self {
            agent: manager
                .tenant(DEFAULT_NAME)
                .unwrap()
                .agent(DEFAULT_NAME)
                .unwrap(),
            serving: tokio::spawn(async move { server.run(&served, stopped).await }),
            stop: Some(stop.drop_guard()),
            manager,
            keys,
            endpoint,
            clock,
            store,
            spawner,
            client,
            master_key,
        }
    }

    pub async fn add(&self, name: &str, server: &TestServer) -> Status {
        self.agent.add(name, spec(server)).await.unwrap()
    }

    /// Starts a server, and adds it.
    pub async fn start(&self, name: &str, server: ServerBuilder) -> TestServer {
        let server = server.start().await;
        let status = self.add(name, &server).await;
        assert!(status.state.is_ready(), "{status:?}");
        server
    }

    /// Adds a server as a command, whose child has one channel for all calls.
    pub async fn run(&self, name: &str, server: ServerBuilder) -> TestServer {
        let server = server.build();
        self.spawner.install(name, &server);
        let status = self.agent.add(name, command(name)).await.unwrap();
        assert!(status.state.is_ready(), "{status:?}");
        server
    }

    /// A host that can answer no question.
    pub async fn host(&self, way: Way) -> Host {
        self.host_with(way, json!({})).await
    }

    pub async fn host_with(&self, way: Way, capabilities: Value) -> Host {
        Host::connect(self, way, None, capabilities).await
    }

    /// Tells the HTTP server to stop, as SIGTERM does.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    pub async fn stopped(&mut self) {
        let stopping = tokio::time::timeout(TIMEOUT, &mut self.serving);
        stopping.await.expect("the server to stop").unwrap();
    }

    /// A session's GET stream, and a stateless host's `subscriptions/listen`.
    pub async fn open_streams(&self) -> (Response, Response) {
        let handshake = self.host(Way::HTTP).await;
        let stream = handshake.client.send("GET", String::new()).await;
        let mut stateless = self.host(Way::STATELESS_HTTP).await;
        let listening = stateless.post("subscriptions/listen", json!({"notifications": {}}));
        (stream, listening.await)
    }

    /// Starts the server `box`, and a session with its GET stream and a call of `gate` under way.
    pub async fn busy_session(&self) -> (TestServer, Host, Response) {
        let server = self.start("box", toolbox()).await;
        let mut host = self.host(Way::HTTP).await;
        let stream = host.client.send("GET", String::new()).await;
        host.begin_call("box_gate", json!({})).await;
        server.wait_for_runs("gate", 1).await;
        (server, host, stream)
    }
}

pub fn spec(server: &TestServer) -> ServerSpec {
    ServerSpec::remote(server.url()).trusted()
}

pub fn command(name: &str) -> ServerSpec {
    ServerSpec::local(name, [""; 0]).trusted()
}

/// A handshake-era server with every ready-made tool.
pub fn toolbox() -> ServerBuilder {
    TestServer::builder().tools(Tool::builtins())
}

pub fn both_eras() -> [ServerBuilder; 2] {
    [toolbox(), toolbox().stateless()]
}

/// Every kind of host with a server of each era, which is to be named `box`.
pub fn every_pair() -> impl Iterator<Item = (Way, ServerBuilder)> {
    Way::ALL
        .into_iter()
        .flat_map(|way| both_eras().map(|server| (way, server)))
}
