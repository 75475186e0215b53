//! What one tenant can make a service with the default limits hold, and what another notices.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::process::Command;

use super::Bench;
use crate::client::Client;
use crate::http::Socket;
use crate::payload::{ECHO, Era};
use crate::process::{Process, free_address};
use crate::report::{Pair, Report, median};
use crate::subjects::mcpkeep::{Home, Service, server_set};
use crate::upstream::{Kind, Upstream};

const MEMORY_CAP: &str = "--data=2147483648";
/// Below the default rate of a tenant.
const CALL_INTERVAL: Duration = Duration::from_millis(10);

/// A service under a cap, with a tenant `greedy` and a quiet tenant `default`.
struct Scene {
    service: Service,
    quiet: Client,
    usual_ms: f64,
    /// The greedy tenant's, so that making its large replies delays none of the other's.
    upstream: Upstream,
    _home: Home,
}

impl Scene {
    async fn start(bench: &Bench, cap: &str, options: &[&str]) -> Result<Self> {
        let (home, address, upstream) = (Home::new(None)?, free_address()?, Upstream::start()?);
        let mut serve = home.command(&["serve", "--listen", &address.to_string()])?;
        let serve = serve
            .args(["--allow-private", "127.0.0.1/32"])
            .args(options)
            .as_std();
        let mut capped = Command::new("prlimit");
        capped
            .arg(cap)
            .arg(serve.get_program())
            .args(serve.get_args());
        capped.env_clear().envs(
            serve
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let (key, admin_key) = (
            home.run(&["key", "create"]).await?,
            home.run(&["key", "create", "--admin"]).await?,
        );
        let process = Process::start(&mut capped)?.listening_on(address).await?;
        let service = Service {
            process,
            address,
            key: admin_key,
        };
        let kind = Kind::of(Era::Stateless);
        for (tenant, upstream) in [("default", &bench.upstream), ("greedy", &upstream)] {
            let set = server_set(upstream, kind, 1);
            ensure!(service.api().await?.reconcile(tenant, &set).await? == 1);
        }
        let mut target = service.target(kind.era, 1);
        target.bearer = Some(key);
        let quiet = Client::connect(&target).await?;
        let mut scene = Self {
            service,
            quiet,
            usual_ms: 0.0,
            upstream,
            _home: home,
        };
        scene.usual_ms = median(scene.quiet_calls(Duration::from_secs(2)).await?);
        Ok(scene)
    }

    /// How long each of the quiet tenant's calls took. A failed one ends the benchmark.
    async fn quiet_calls(&mut self, time: Duration) -> Result<Vec<f64>> {
        let (began, mut times) = (Instant::now(), Vec::new());
        while began.elapsed() < time {
            tokio::time::sleep(CALL_INTERVAL).await;
            let sent = Instant::now();
            self.quiet.call("s0_", ECHO).await?;
            times.push(sent.elapsed().as_secs_f64() * 1e3);
        }
        Ok(times)
    }

    async fn report_quiet_calls(
        &mut self,
        trial: &str,
        seconds: u64,
        report: &mut Report,
    ) -> Result<()> {
        let ours = median(self.quiet_calls(Duration::from_secs(seconds)).await?);
        let pair = Pair {
            unit: "ms",
            ours,
            other: ("usual", self.usual_ms),
        };
        report.ratio(&format!("{trial}: another tenant's call"), pair, 2.0);
        Ok(())
    }

    /// Sends a request of the greedy tenant, and reads nothing.
    async fn send(&self, line: &str, body: &str) -> Result<TcpStream> {
        let Service { address, key, .. } = &self.service;
        let request = format!(
            "{line} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {key}\r\nmcpkeep-tenant: greedy\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut connection = TcpStream::connect(address).await?;
        connection.write_all(request.as_bytes()).await?;
        Ok(connection)
    }

    async fn call_unread(&self, mebibytes: usize) -> Result<TcpStream> {
        let body = json!({"arguments": {"text": mebibytes.to_string()}}).to_string();
        self.send("POST /v1/agents/default/tools/s0_large/call", &body)
            .await
    }

    fn report_peak(&self, trial: &str, most: f64, report: &mut Report) -> Result<()> {
        let peak = self.service.process.peak_mib()?;
        report.at_most(&format!("{trial}: peak memory"), "MiB", peak, most);
        Ok(())
    }
}

pub async fn bytes(bench: &Bench, report: &mut Report) -> Result<()> {
    let trial = "100 unread results of 30 MiB";
    let (mut scene, mut unread) = (Scene::start(bench, MEMORY_CAP, &[]).await?, Vec::new());
    for _ in 0..100 {
        unread.push(scene.call_unread(30).await?);
    }
    scene.report_quiet_calls(trial, 15, report).await?;
    ensure!(
        scene.service.process.peak_mib()? > 100.0,
        "the results were not read"
    );
    scene.report_peak(trial, 512.0, report)?;
    drop((scene, unread));

    let trial = "60 servers with lists of 19 MiB";
    let mut scene = Scene::start(bench, MEMORY_CAP, &[]).await?;
    let kind = Kind {
        tools: 2000,
        ..Kind::of(Era::Stateless)
    };
    // Each tool's description has its server's name.
    let url = |server| scene.upstream.url(kind, &format!("{server:09750}"));
    let set = serde_json::Map::from_iter(
        (0..60).map(|server| (format!("s{server}"), json!({"url": url(server)}))),
    );
    let body = json!({"servers": set}).to_string();
    let _adding = scene
        .send("PUT /v1/agents/default/servers?wait=30", &body)
        .await?;
    scene.report_quiet_calls(trial, 20, report).await?;
    ensure!(
        scene.service.process.peak_mib()? > 100.0,
        "the lists were not read"
    );
    scene.report_peak(trial, 1024.0, report)?;
    drop(scene);

    let scene = Scene::start(bench, MEMORY_CAP, &["--max-concurrent-calls", "4"]).await?;
    let (mut unread, mut admitted) = (Vec::new(), 0.0);
    for _ in 0..60 {
        let (connection, mut start) = (scene.call_unread(10).await?, [0; 12]);
        connection.peek(&mut start).await?;
        admitted += f64::from(&start == b"HTTP/1.1 200");
        unread.push(connection);
    }
    let trial = "60 unread results of 10 MiB, with a limit of 4 calls";
    ensure!(admitted > 0.0, "no call ran");
    report.at_most(&format!("{trial}: calls that run"), "", admitted, 4.0);
    scene.report_peak(trial, 100.0, report)
}

pub async fn files(bench: &Bench, report: &mut Report) -> Result<()> {
    let trial = "1,024 open files, 2,000 unfinished requests and 1,000 idle streams";
    let mut scene = Scene::start(bench, "--nofile=1024", &[]).await?;
    let (address, mut held) = (scene.service.address, Vec::new());
    for _ in 0..1000 {
        held.push(scene.send("GET /v1/agents/default/events", "").await?);
        for _ in 0..2 {
            let mut connection = TcpStream::connect(address).await?;
            connection.write_all(b"GET /heal").await?;
            held.push(connection);
        }
    }
    let began = Instant::now();
    let mut probe = Socket::new(TcpStream::connect(address).await?)?;
    probe.write(b"GET /healthz HTTP/1.1\r\n\r\n").await?;
    let answer = tokio::time::timeout(Duration::from_secs(10), probe.read()).await??;
    ensure!(answer.first_words().1 == "200", "/healthz failed");
    let took = began.elapsed().as_secs_f64() * 1e3;
    report.at_most(&format!("{trial}: `/healthz`"), "ms", took, 1000.0);
    // Each needs new connections, to the service and to its server.
    let call = async |_| scene.service.api().await?.echo("default", "s0").await;
    try_join_all((0..20).map(call)).await?;
    scene.report_quiet_calls(trial, 2, report).await
}
