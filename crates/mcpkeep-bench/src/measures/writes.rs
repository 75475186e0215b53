//! The rate of the store's writes, and what other tenants and a tenant's own size add to a write.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::Bench;
use crate::database::Database;
use crate::origin::Origin;
use crate::payload::Era;
use crate::report::{Pair, Report, median};
use crate::subjects::mcpkeep::{Home, Service};
use crate::subjects::platform::serve_tenants;
use crate::upstream::Kind;

const WRITERS: usize = 32;
const ROUND: Duration = Duration::from_secs(2);
pub(super) const COMMITS: &str = "SELECT head FROM mcpkeep.counters";

/// The writes a second of 32 tenants that each make one after another.
pub(super) async fn write_rate(database: &Database, service: &Service) -> Result<f64> {
    let before = database.number(COMMITS).await?;
    let began = Instant::now();
    let writers = (0..WRITERS).map(async |tenant| {
        let (mut api, tenant, mut writes) = (service.api().await?, format!("w{tenant}"), 0);
        while began.elapsed() < ROUND {
            api.write(&tenant, writes).await?;
            writes += 1;
        }
        anyhow::Ok(writes)
    });
    let writes = try_join_all(writers).await?.iter().sum::<usize>() as f64;
    let rate = writes / began.elapsed().as_secs_f64();
    let commits = database.number(COMMITS).await? - before;
    ensure!(
        commits >= writes,
        "{writes} writes made only {commits} commits"
    );
    Ok(rate)
}

pub async fn writes(bench: &Bench, report: &mut Report) -> Result<()> {
    let database = Database::new().await?;
    let home = database.home()?;
    let service = serve_tenants(&home, &[]).await?;
    database.delay_commits(2).await?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..bench.rounds {
        ours.push(write_rate(&database, &service).await?);
        theirs.push(database.pgbench(WRITERS, ROUND.as_secs()).await?);
    }
    let pair = Pair {
        unit: "a second",
        ours: median(ours),
        other: ("pgbench", median(theirs)),
    };
    report.ratio_at_least("32 tenants write at once", pair, 0.125);
    Ok(())
}

async fn open_event_stream(service: &Service, tenant: usize) -> Result<TcpStream> {
    let Service { address, key, .. } = service;
    let request = format!(
        "GET /v1/agents/default/events HTTP/1.1\r\nhost: {address}\r\n\
         authorization: Bearer {key}\r\nmcpkeep-tenant: t{tenant}\r\n\r\n"
    );
    let (mut stream, mut start) = (TcpStream::connect(address).await?, [0; 12]);
    stream.write_all(request.as_bytes()).await?;
    stream.read_exact(&mut start).await?;
    ensure!(start.ends_with(b"200"), "an event stream was refused");
    Ok(stream)
}

pub async fn watchers(_: &Bench, report: &mut Report) -> Result<()> {
    const WRITES: usize = 100;
    let database = Database::new().await?;
    let home = database.home()?;
    let service = serve_tenants(&home, &[]).await?;
    database.configure(&["log_statement = 'all'"]).await?;
    let statements_per_write = async || {
        // The statements that begin and end a transaction are logged in other words.
        let statements = || anyhow::Ok(database.log()?.matches("execute <unnamed>").count());
        let (mut api, before) = (service.api().await?, statements()?);
        for serial in 0..WRITES {
            api.write("writer", serial).await?;
            // So that the feed takes each write by itself, and the streams' timers fire too.
            sleep(Duration::from_millis(60)).await;
        }
        anyhow::Ok((statements()? - before) as f64 / WRITES as f64)
    };
    let alone = statements_per_write().await?;
    let mut streams = Vec::new();
    for tenant in 0..1000 {
        streams.push(open_event_stream(&service, tenant).await?);
    }
    let pair = Pair {
        unit: "",
        ours: statements_per_write().await?,
        other: ("none", alone),
    };
    report.ratio(
        "SQL statements for a write, beside 1,000 event streams",
        pair,
        1.2,
    );
    Ok(())
}

pub async fn neighbour(bench: &Bench, report: &mut Report) -> Result<()> {
    const SERVERS: usize = 1000;
    let (database, origin) = (Database::new().await?, Origin::start()?);
    let home = database.home()?;
    let service = serve_tenants(&home, &[]).await?;
    database.delay_commits(2).await?;
    let (mut api, mut added) = (service.api().await?, 0);
    let mut timed_add = async || {
        sleep(Duration::from_millis(20)).await;
        added += 1;
        let spec =
            json!({"url": bench.upstream.url(Kind::of(Era::Stateless), &format!("s{added}"))});
        let began = Instant::now();
        api.add(
            &format!("quiet{}", added / 500),
            &format!("/v1/agents/default/servers/s{added}"),
            &spec,
        )
        .await?;
        anyhow::Ok(began.elapsed().as_secs_f64() * 1e3)
    };
    let (mut usual, mut meanwhile) = (Vec::new(), Vec::new());
    for _ in 0..40 {
        usual.push(timed_add().await?);
    }

    let set: Value = (0..SERVERS)
        .map(|it| (format!("s{it}"), origin.protected(it)))
        .collect();
    let mut slowest = Vec::new();
    for round in 1..=bench.rounds {
        let (tenant, before) = (format!("busy{round}"), meanwhile.len());
        let mut busy = service.api().await?;
        let is_done = Cell::new(false);
        let reconciling = async {
            let reconciled = busy.reconcile(&tenant, &set).await;
            is_done.set(true);
            reconciled
        };
        let adding = async {
            while !is_done.get() {
                meanwhile.push(timed_add().await?);
            }
            Ok(())
        };
        tokio::try_join!(reconciling, adding)?;
        let links = database.number("SELECT count(*) FROM mcpkeep.tagged WHERE tag LIKE 'state:%'");
        ensure!(
            links.await? == (round * SERVERS) as f64,
            "not every server has a sign-in link"
        );
        slowest.push(meanwhile[before..].iter().copied().fold(0.0, f64::max));
    }

    let other = ("usual", median(usual));
    for (which, ours) in [("median", median(meanwhile)), ("slowest", median(slowest))] {
        let measure =
            format!("An add, while another tenant reconciles 1,000 OAuth servers: {which}");
        report.ratio(
            &measure,
            Pair {
                unit: "ms",
                ours,
                other,
            },
            10.0,
        );
    }
    Ok(())
}

pub async fn growth(bench: &Bench, report: &mut Report) -> Result<()> {
    const REQUESTS: usize = 300;
    let home = Home::new(None)?;
    let service = serve_tenants(&home, &["--max-servers", "20000"]).await?;
    let spec = json!({"url": bench.upstream.url(Kind::of(Era::Stateless), "s")});
    let off = json!({"url": spec["url"], "disabled": true});
    let set: Value = (0..1000)
        .map(|it| (format!("s{it}"), off.clone()))
        .collect();
    let (mut api, set, mut figures) = (service.api().await?, json!({"servers": set}), Vec::new());
    for (tenant, agents) in [("small", 1), ("large", 10)] {
        for agent in 0..agents {
            api.send("PUT", &format!("/v1/agents/a{agent}/servers"), tenant, &set)
                .await?;
        }
        let mut cpu_ms_of = async |method, end: &str, repeats: usize| {
            let before = service.process.cpu()?;
            for server in (0..REQUESTS).cycle().take(REQUESTS * repeats) {
                let path = format!("/v1/agents/default/servers/s{server}{end}");
                let reply = api.send(method, &path, tenant, &spec).await?;
                ensure!(reply["state"] == "ready" || reply["events"][0]["kind"] == "added");
            }
            let used = service.process.cpu()? - before;
            anyhow::Ok(used.as_secs_f64() * 1e3 / (REQUESTS * repeats) as f64)
        };
        figures.push([
            cpu_ms_of("PUT", "", 1).await?,
            cpu_ms_of("GET", "/events", 4).await?,
        ]);
    }
    for (place, what) in ["an add", "one server's events"].into_iter().enumerate() {
        let pair = Pair {
            unit: "ms",
            ours: figures[1][place],
            other: ("1,000 servers", figures[0][place]),
        };
        report.ratio(
            &format!("A tenant of 10,000 servers: CPU for {what}"),
            pair,
            1.5,
        );
    }
    Ok(())
}
