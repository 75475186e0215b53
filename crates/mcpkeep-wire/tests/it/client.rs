//! A connection under test, with a record of its events.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use mcpkeep_core::{Code, Result, Secret, Transport};
use mcpkeep_testkit::{
    MemoryNetwork, MemorySpawner, SeededRandom, ServerBuilder, TestClock, TestServer, Tool,
    eventually,
};
use mcpkeep_wire::http::{AddressPolicy, Challenge, HttpClient, HttpOptions, Proxy};
use mcpkeep_wire::{
    Capabilities, Connection, Dialect, Event, Exchange, Failure, Json, Launch, ListKind, Network,
    Object, Options, Request, ServerRequest, Step, Target, TokenSource, Wire,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub const DEADLINE: Duration = Duration::from_secs(120);

/// A transport and an era.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Http,
    StatelessHttp,
    Sse,
    Pipe,
    StatelessPipe,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::Http,
        Self::StatelessHttp,
        Self::Sse,
        Self::Pipe,
        Self::StatelessPipe,
    ];
    pub const HANDSHAKE: [Self; 3] = [Self::Http, Self::Sse, Self::Pipe];
    pub const HTTP: [Self; 3] = [Self::Http, Self::StatelessHttp, Self::Sse];

    pub fn is_pipe(self) -> bool {
        matches!(self, Self::Pipe | Self::StatelessPipe)
    }

    pub fn builder(self) -> ServerBuilder {
        let builder = TestServer::builder().tools(Tool::builtins());
        match self {
            Self::Http | Self::Pipe => builder,
            Self::StatelessHttp | Self::StatelessPipe => builder.stateless(),
            Self::Sse => builder.http_sse(),
        }
    }

    pub fn setup(self) -> Setup {
        self.setup_with(|builder| builder)
    }

    pub fn setup_with(self, change: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Setup {
        let server = change(self.builder()).in_memory("http://mcp.test");
        let network = MemoryNetwork::new();
        network.mount(&server);
        Setup::new(self, server, network)
    }

    pub async fn open(self) -> Client {
        self.setup().open().await
    }
}

pub struct Setup {
    pub server: TestServer,
    pub spawner: Arc<MemorySpawner>,
    pub wire: Wire,
    pub target: Target,
    pub options: Options,
    pub events: Arc<Mutex<Vec<Event>>>,
}

impl Setup {
    pub fn new(kind: Kind, server: TestServer, network: Arc<dyn Network>) -> Self {
        let spawner = MemorySpawner::new();
        spawner.install("server", &server);
        let mut launch = Launch::default();
        launch.command = "server".into();
        let target = if kind.is_pipe() {
            Target::Command(launch)
        } else {
            Target::Url {
                url: server.url().parse().unwrap(),
                transport: Transport::Auto,
                headers: HeaderMap::new(),
                address_policy: AddressPolicy::any().allow_http(true),
                client_certificate: None,
                tokens: None,
            }
        };
        let direct = HttpOptions {
            proxy: Proxy::None,
            ..HttpOptions::default()
        };
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let record = events.clone();
        Self {
            wire: Wire {
                http: HttpClient::new(network, direct).unwrap(),
                spawner: spawner.clone(),
                clock: TestClock::new(),
                random: SeededRandom::new(1),
                client_name: "tests".into(),
                max_message_bytes: 32 << 20,
                budget: Default::default(),
                pacer: None,
                closing: Default::default(),
            },
            options: Options {
                remembered: None,
                capabilities: Capabilities::none(),
                startup_deadline: DEADLINE,
                on_event: Arc::new(move |event| record.lock().push(event)),
            },
            server,
            spawner,
            target,
            events,
        }
    }

    pub fn remembering(mut self, dialect: Dialect) -> Self {
        self.options.remembered = Some(dialect);
        self
    }

    pub fn declaring(mut self, declared: Value) -> Self {
        self.options.capabilities = capabilities(declared);
        self
    }

    pub fn with_tokens(mut self, source: &Arc<Tokens>) -> Self {
        if let Target::Url { tokens, .. } = &mut self.target {
            *tokens = Some(source.clone());
        }
        self
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        if let Target::Url { headers, .. } = &mut self.target {
            headers.insert(name, value.parse().unwrap());
        }
        self
    }

    pub async fn try_open(&self) -> Result<Connection, Failure> {
        Connection::open(&self.wire, self.target.clone(), self.options.clone()).await
    }

    pub async fn open(self) -> Client {
        Client {
            connection: self.try_open().await.unwrap(),
            server: self.server,
            spawner: self.spawner,
            events: self.events,
        }
    }
}

pub struct Client {
    pub connection: Connection,
    pub server: TestServer,
    pub spawner: Arc<MemorySpawner>,
    pub events: Arc<Mutex<Vec<Event>>>,
}

impl Deref for Client {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Client {
    /// The text that a tool answers with.
    pub async fn call(&self, tool: &str) -> Result<String, Failure> {
        finish(self.request(call(tool, json!({})))).await
    }

    pub async fn names(&self, kind: ListKind) -> Vec<String> {
        let list = self.list(kind, DEADLINE).await.unwrap();
        list.items.iter().map(|item| item.key.to_string()).collect()
    }

    /// Waits for an event that `matches`, and takes it off the record.
    pub async fn event(&self, matches: impl Fn(&Event) -> bool) -> Event {
        let take = || {
            let mut events = self.events.lock();
            let place = events.iter().position(&matches);
            std::future::ready(place.map(|place| events.remove(place)))
        };
        eventually("an event", take).await
    }

    pub async fn list_changed(&self, kind: ListKind) {
        self.event(
            |event| matches!(event, Event::ListChanged(k) | Event::ListStale(k) if *k == kind),
        )
        .await;
    }

    pub async fn notified(&self, method: &str) -> Value {
        let wanted = |event: &Event| matches!(event, Event::Notification(n) if n.method == method);
        let Event::Notification(notification) = self.event(wanted).await else {
            unreachable!()
        };
        json!(notification.params)
    }

    pub async fn lost(&self) -> Failure {
        let Event::Lost(failure) = self.event(is_lost).await else {
            unreachable!()
        };
        failure
    }

    pub fn is_lost(&self) -> bool {
        self.events.lock().iter().any(is_lost)
    }

    pub fn count(&self, method: &str) -> usize {
        self.server.rpcs(method).len()
    }
}

fn is_lost(event: &Event) -> bool {
    matches!(event, Event::Lost(_))
}

pub fn capabilities(declared: Value) -> Capabilities {
    Capabilities::relayable(&declared.into())
}

pub fn object(text: &str) -> Object {
    Object::parse(&text.parse().unwrap()).unwrap()
}

pub fn call(tool: &str, arguments: Value) -> Request {
    let params = Object::new()
        .with("name", Json::of(tool))
        .with("arguments", arguments.into());
    Request::new("tools/call", params, DEADLINE)
}

/// A call that asks for progress.
pub fn watched_call(tool: &str, arguments: Value) -> Request {
    let mut request = call(tool, arguments);
    let token = json!({"progressToken": "mine"});
    request.params.set("_meta", token.into());
    request
}

pub async fn finish(exchange: Exchange) -> Result<String, Failure> {
    let result: Value = exchange.reply().await?.unwrap().decode().unwrap();
    Ok(result["content"][0]["text"].as_str().unwrap().to_owned())
}

pub async fn next_server_request(exchange: &mut Exchange) -> ServerRequest {
    match exchange.next().await.unwrap() {
        Step::Request(asked) => asked,
        other => panic!("expected a server request, got {other:?}"),
    }
}

/// The parameters of each notification before the reply.
pub async fn notifications(mut exchange: Exchange) -> Vec<Value> {
    let mut all = Vec::new();
    while let Step::Notification(notification) = exchange.next().await.unwrap() {
        all.push(json!(notification.params));
    }
    all
}

/// The code of a failure, and whether the request provably did not run.
pub fn verdict<T: std::fmt::Debug>(outcome: Result<T, Failure>) -> (Code, bool) {
    let failure = outcome.unwrap_err();
    (failure.error.code(), failure.refused)
}

/// Holds one token, and trades it for the next when it is rejected.
pub struct Tokens {
    current: Mutex<Option<Arc<Secret>>>,
    next: Result<Option<Arc<Secret>>>,
    pub rejections: Mutex<Vec<Option<String>>>,
}

impl Tokens {
    pub fn new(current: Option<&str>, next: Result<Option<&str>>) -> Arc<Self> {
        let secret = |token: Option<&str>| token.map(|token| Arc::new(token.into()));
        Arc::new(Self {
            current: Mutex::new(secret(current)),
            next: next.map(secret),
            rejections: Mutex::default(),
        })
    }
}

#[async_trait]
impl TokenSource for Tokens {
    async fn token(&self) -> Result<Option<Arc<Secret>>> {
        Ok(self.current.lock().clone())
    }

    async fn rejected(
        &self,
        token: Option<&Secret>,
        _: Option<&Challenge>,
    ) -> Result<Option<Arc<Secret>>> {
        let token = token.map(|token| token.expose().to_owned());
        self.rejections.lock().push(token);
        let next = self.next.clone()?;
        if next.is_some() {
            self.current.lock().clone_from(&next);
        }
        Ok(next)
    }
}
