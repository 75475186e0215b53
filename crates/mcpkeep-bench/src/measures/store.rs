//! What the size of the store costs, and what an unchanged reconcile does to it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use super::Bench;
use crate::client::Client;
use crate::payload::{ECHO, Era};
use crate::report::{Pair, Report, median};
use crate::subjects::mcpkeep::{Home, connected, server_set};
use crate::upstream::Kind;

const SERVERS_EACH: usize = 10;

/// A PostgreSQL store of this many tenants, whose servers have all connected, and the first one's key.
async fn filled(bench: &Bench, variable: &str, tenants: usize) -> Result<(Home, String)> {
    let url = std::env::var(variable)
        .with_context(|| format!("{variable} is not set: run scripts/bench"))?;
    let home = Home::new(Some(url))?;
    let admin = home.run(&["key", "create", "--admin"]).await?;
    let service = home.serve(&admin, &["--idle-after", "1s"]).await?;
    let set = server_set(&bench.upstream, Kind::of(Era::Stateless), SERVERS_EACH);
    let writers = (0..4).map(async |first| {
        let mut api = service.api().await?;
        for tenant in (first..tenants).step_by(4) {
            let ready = api.reconcile(&format!("t{tenant}"), &set).await?;
            ensure!(ready == SERVERS_EACH, "not every server is ready");
        }
        anyhow::Ok(())
    });
    try_join_all(writers).await?;
    service.process.stop().await?;
    let key = home.run(&["key", "create", "--tenant", "t0"]).await?;
    Ok((home, key))
}

pub async fn tenants(bench: &Bench, report: &mut Report) -> Result<()> {
    let stores = [
        filled(bench, "BENCH_LARGE_DATABASE", 10_000).await?,
        filled(bench, "BENCH_SMALL_DATABASE", 10).await?,
    ];
    let [mut starts, mut calls, mut sizes] = [const { [vec![], vec![]] }; 3];
    for _ in 0..3 * bench.rounds {
        for (size, (home, key)) in stores.iter().enumerate() {
            let service = home.serve(key, &[]).await?;
            service
                .api()
                .await?
                .send("GET", "/v1/info", "t0", &json!({}))
                .await?;
            starts[size].push(service.process.age_ms());
            let began = Instant::now();
            Client::connect(&service.target(Era::Stateless, 1))
                .await?
                .call("s0_", ECHO)
                .await?;
            calls[size].push(began.elapsed().as_secs_f64() * 1e3);
            // Its first rounds of upkeep count too.
            tokio::time::sleep(Duration::from_millis(500)).await;
            sizes[size].push(service.process.resident_mib()?);
            service.process.stop().await?;
        }
    }
    for (measure, unit, figures) in [
        ("start", "ms", starts),
        ("a first call", "ms", calls),
        ("memory", "MiB", sizes),
    ] {
        let [ours, small] = figures.map(median);
        let pair = Pair {
            unit,
            ours,
            other: ("100 servers", small),
        };
        report.ratio(&format!("100,000 stored servers: {measure}"), pair, 1.5);
    }
    Ok(())
}

pub async fn reconcile(bench: &Bench, report: &mut Report) -> Result<()> {
    const SERVERS: usize = 50;
    let (upstream, kind) = (&bench.upstream, Kind::of(Era::Stateless));
    let (home, service) = connected(upstream, kind, SERVERS).await?;
    let (mut api, set) = (service.api().await?, server_set(upstream, kind, SERVERS));
    // Every commit changes SQLite's write-ahead log, whoever makes it and whatever it holds.
    let log = || std::fs::read(home.folder.path().join("mcpkeep.db-wal"));
    tokio::time::sleep(Duration::from_secs(2)).await;
    let (mut before, requests, mut writes) = (log()?, upstream.requests(), 0);
    for _ in 0..100 {
        ensure!(
            api.reconcile("default", &set).await? == SERVERS,
            "not every server is ready"
        );
        writes += u8::from(std::mem::replace(&mut before, log()?) != before);
    }
    report.at_most(
        "100 unchanged reconciles of 50 servers: store writes",
        "",
        writes.into(),
        0.0,
    );
    let requests = (upstream.requests() - requests) as f64;
    report.at_most(
        "100 unchanged reconciles of 50 servers: upstream requests",
        "",
        requests,
        0.0,
    );

    api.reconcile("default", &server_set(upstream, kind, SERVERS + 1))
        .await?;
    ensure!(
        log()? != before,
        "a changed set left no trace either, so nothing was measured"
    );
    Ok(())
}
