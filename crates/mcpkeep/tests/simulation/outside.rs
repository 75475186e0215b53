//! The servers, the issuer and the browser. They share a machine that never fails, and no socket.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use mcpkeep::system::Network;
use mcpkeep::{ByteStream, ServerSpec, async_trait};
use mcpkeep_testkit::{
    Browser, MemoryNetwork, MemorySpawner, Outcome, Request, ServerBuilder, TestIssuer, TestServer,
    Tool,
};
use tokio::runtime::Handle;

use crate::cast::{DOCS, LOCAL, MAIL, OPEN, Slot, WIKI};
use crate::clock::TrueClock;
use crate::dice::Dice;
use crate::journal::{Fact, Journal, Pid, Visit};
use crate::machine::Machine;

pub const TOOL: &str = "work";
/// Each call of it needs approval.
pub const WRITE_TOOL: &str = "write";
pub const TOKEN_LIFE: Duration = Duration::from_secs(15);

pub struct Outside {
    pub issuer: TestIssuer,
    pub servers: BTreeMap<&'static str, TestServer>,
    /// Where the issuer and each server are.
    pub addresses: Vec<SocketAddr>,
    pub network: Arc<MemoryNetwork>,
    pub spawner: Arc<MemorySpawner>,
    /// On a network of its own, which no fault strikes.
    pub browser: Browser,
    pub machine: Machine,
}

impl Outside {
    pub fn new(dice: &Dice, clock: Arc<TrueClock>, journal: &Journal) -> Self {
        let issuer = TestIssuer::builder()
            .clock(clock)
            .token_lifetime(TOKEN_LIFE);
        // On `localhost` they need no TLS, which would take most of a run's time.
        let issuer = issuer.in_memory("http://localhost:7000");
        watch_issuer(&issuer, journal.clone());
        let (network, browsers_network) = (MemoryNetwork::new(), MemoryNetwork::new());
        let (spawner, mut addresses) = (MemorySpawner::new(), vec![network.mount(&issuer)]);
        browsers_network.mount(&issuer);

        let plain =
            || TestServer::builder().tools([tool(journal.clone()), write_tool(journal.clone())]);
        let framings: [fn(ServerBuilder) -> ServerBuilder; 3] = [
            |server| server,
            ServerBuilder::sse_replies,
            ServerBuilder::http_sse,
        ];
        let builders = [
            (OPEN, dice.among(framings)(plain())),
            (MAIL, plain().stateless().protected_by(&issuer)),
            (DOCS, dice.among(framings)(plain()).protected_by(&issuer)),
            (WIKI, plain().protected_by(&issuer).challenge_only_calls()),
        ];
        let mut servers = BTreeMap::new();
        for (port, (name, builder)) in (7001..).zip(builders) {
            let server = builder.in_memory(&format!("http://localhost:{port}"));
            watch_server(name, &server, issuer.clone(), journal.clone());
            addresses.push(network.mount(&server));
            servers.insert(name, server);
        }
        servers.insert(LOCAL, plain().build());
        spawner.install(LOCAL, &servers[LOCAL]);
        Self {
            issuer,
            servers,
            addresses,
            network,
            spawner,
            browser: Browser::on(&browsers_network),
            machine: Machine::new(),
        }
    }

    /// Its headers tell the server who is asking. `turn` stands for a header that rotates.
    pub fn spec(&self, slot: Slot, turn: usize) -> ServerSpec {
        let mut spec = match slot.server {
            LOCAL => ServerSpec::local(LOCAL, Vec::<String>::new()),
            _ => ServerSpec::remote(self.servers[slot.server].url())
                .with_header("x-pid", "${PID}".to_owned())
                .with_header("x-slot", format!("{slot:?}"))
                .with_header("x-turn", turn.to_string()),
        };
        spec.ask_tools = vec![WRITE_TOOL.to_owned()];
        spec.trusted()
    }

    pub fn line_for(&self, pid: Pid, journal: Journal) -> Arc<dyn Network> {
        Arc::new(Line {
            pid,
            journal,
            network: self.network.clone(),
            issuer: self.issuer.clone(),
            machine: self.machine.handle().clone(),
        })
    }
}

/// The refresh token or code that a request would spend.
pub fn spent_by(request: &Request) -> Option<String> {
    let spent = || request.form("refresh_token").or(request.form("code"));
    request.is_token().then(spent).flatten()
}

/// The oldest rule sees every request, and this one takes none.
fn watch_issuer(issuer: &TestIssuer, journal: Journal) {
    let watch = move |request: &Request| {
        if let Some(secret) = spent_by(request) {
            journal.record(Fact::Presented(request.connection, secret));
        }
        false
    };
    issuer.intercept(watch).hold();
}

fn watch_server(name: &'static str, server: &TestServer, issuer: TestIssuer, journal: Journal) {
    let watch = move |request: &Request| {
        if let (Some(pid), Some(slot)) = (request.header("x-pid"), request.header("x-slot")) {
            let (slot, token) = (Slot::parse(slot), request.bearer());
            let is_let_in =
                !slot.lists_only_when_signed_in() || token.is_some_and(|it| issuer.accepts(it));
            journal.record(Fact::Visited(Visit {
                pid: pid.parse().unwrap(),
                slot,
                server: name,
                token: token.map(str::to_owned),
                may_list: is_let_in && request.is_rpc("tools/list"),
                is_parting: request.method == "DELETE",
            }));
        }
        false
    };
    server.intercept(watch).hold();
}

/// Answers with the exact text of its arguments, and takes its time over every third call.
fn tool(journal: Journal) -> Tool {
    Tool::new(TOOL, move |call| {
        let number = call.arguments()["call"].as_u64().unwrap();
        journal.record(Fact::Ran(number as usize));
        let arguments = call.request().raw(&["params", "arguments"]).unwrap();
        let result = format!(r#"{{"content":[],"structuredContent":{arguments}}}"#);
        async move {
            if number.is_multiple_of(3) {
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            Outcome::raw(result)
        }
    })
}

fn write_tool(journal: Journal) -> Tool {
    Tool::new(WRITE_TOOL, move |call| {
        journal.record(Fact::Wrote(call.text("write").to_owned()));
        async { Outcome::text("written") }
    })
}

/// One process's network. The far end of each connection runs outside, and so outlives the process.
struct Line {
    pid: Pid,
    journal: Journal,
    network: Arc<MemoryNetwork>,
    issuer: TestIssuer,
    machine: Handle,
}

impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Line")
    }
}

#[async_trait]
impl Network for Line {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        self.network.resolve(host).await
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        let (network, issuer) = (self.network.clone(), self.issuer.clone());
        let (pid, journal) = (self.pid, self.journal.clone());
        let dialling = self.machine.spawn(async move {
            let before = issuer.connections();
            let stream = network.dial(address).await;
            if issuer.connections() > before {
                journal.record(Fact::Dialled(pid, issuer.connections()));
            }
            stream
        });
        dialling.await?
    }
}
