//! What the call log costs a call, and a reader.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use super::Bench;
use crate::client::Client;
use crate::load::{Load, compare};
use crate::payload::{ECHO, Era};
use crate::process::eventually;
use crate::report::{Pair, Report, median};
use crate::subjects::mcpkeep::{Home, Service, server_set};
use crate::upstream::Kind;

const CONNECTIONS: usize = 32;
const ERA: Era = Era::Stateless;
const READS: usize = 200;

async fn serve(bench: &Bench, options: &[&str]) -> Result<(Home, Service)> {
    let home = Home::new(None)?;
    let service = home
        .serve(&home.run(&["key", "create"]).await?, options)
        .await?;
    let set = server_set(&bench.upstream, Kind::of(ERA), 1);
    ensure!(service.api().await?.reconcile("default", &set).await? == 1);
    Ok((home, service))
}

/// A new service on a store that has exactly this many calls.
async fn with_calls(bench: &Bench, count: usize) -> Result<(Home, Service)> {
    let (home, service) = serve(bench, &[]).await?;
    let target = service.target(ERA, 1);
    let calling = async |calls| {
        let mut client = Client::connect(&target).await?;
        for _ in 0..calls {
            client.call(&target.prefixes[0], ECHO).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..20).map(|_| calling(count / 20 - 5))).await?;
    // The newest calls are batched alike in each store, so that only the older ones differ.
    for (last_calls, missing) in [(0, 100), (50, 50), (50, 0)] {
        calling(last_calls).await?;
        eventually("every call in the log", async || {
            let listed = home.run(&["calls", "--limit", "1000000"]).await?;
            Ok(listed.lines().count() - 1 + missing == count)
        })
        .await?;
    }
    service.process.stop().await?;
    let service = home.serve(&service.key, &[]).await?;
    Ok((home, service))
}

pub async fn log(bench: &Bench, report: &mut Report) -> Result<()> {
    let (_home, on) = serve(bench, &[]).await?;
    let (_home, off) = serve(bench, &["--call-log", "off"]).await?;
    let mut loads = [
        Load::on(Some(&on.process), &on.target(ERA, 1), CONNECTIONS).await?,
        Load::on(Some(&off.process), &off.target(ERA, 1), CONNECTIONS).await?,
    ];
    // Enough rounds to fill the log, so that deleting its oldest calls is counted too.
    let [with, without] = compare(&mut loads, &bench.upstream, ECHO, bench.rounds * 3).await?;
    let newest = on
        .api()
        .await?
        .send("GET", "/v1/calls", "default", &json!({}))
        .await?;
    ensure!(newest["dropped"] == 0, "calls were left out of the log");
    let pair = Pair {
        unit: "µs",
        ours: with.cpu,
        other: ("no log", without.cpu),
    };
    report.ratio("Call log: CPU per call", pair, 1.1);

    let stores = [
        with_calls(bench, 100_000).await?,
        with_calls(bench, 10_000).await?,
    ];
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..READS {
        for ((_, service), times) in stores.iter().zip(&mut times) {
            let (mut api, began) = (service.api().await?, Instant::now());
            let page = api.send("GET", "/v1/calls", "default", &json!({})).await?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            ensure!(
                page["calls"]
                    .as_array()
                    .is_some_and(|calls| calls.len() == 50)
            );
        }
    }
    let [many, few] = times.map(median);
    let pair = Pair {
        unit: "ms",
        ours: many,
        other: ("10,000 calls", few),
    };
    report.ratio("Call log: the newest page of 100,000 calls", pair, 1.25);
    Ok(())
}
