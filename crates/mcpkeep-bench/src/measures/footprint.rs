//! What a process costs by being there: its start, its memory and its quiet connections.

use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::Bench;
use crate::chart::Panel;
use crate::client::{Client, Target};
use crate::load::{Load, compare};
use crate::payload::{ECHO, Era};
use crate::process::{Process, until};
use crate::report::{Pair, Report, median};
use crate::subjects::mcpkeep::{Home, connected, server_set};
use crate::subjects::peers::{mcp_proxy, mcp_remote};
use crate::upstream::Kind;

const QUIET_SPELL: Duration = Duration::from_secs(30);

/// Adds a row and a panel for figures whose peer should need `1 / most` times as much.
fn beside(
    report: &mut Report,
    title: &'static str,
    unit: &'static str,
    peer: &'static str,
    figures: [Vec<f64>; 2],
    most: f64,
) {
    let [ours, other] = figures.map(median);
    report.ratio(
        title,
        Pair {
            unit,
            ours,
            other: (peer, other),
        },
        most,
    );
    report.panels.push(Panel {
        title,
        unit,
        bars: vec![("mcpkeep", ours), (peer, other)],
    });
}

pub async fn start(bench: &Bench, report: &mut Report) -> Result<()> {
    const SERVERS: usize = 100;
    let kind = Kind::of(Era::Handshake);
    let (home, first) = connected(&bench.upstream, kind, SERVERS).await?;
    first.process.stop().await?;
    let (mut starts, mut sizes) = ([vec![], vec![]], [vec![], vec![]]);
    let mut measure = async |subject: usize, process: &Process, target: &Target| {
        let mut client = Client::connect(target).await?;
        until("a full list", async || {
            Ok(client.list().await? == SERVERS * kind.tools)
        })
        .await?;
        starts[subject].push(process.age_ms());
        for prefix in &target.prefixes {
            client.call(prefix, ECHO).await?;
        }
        sizes[subject].push(process.resident_mib()?);
        anyhow::Ok(())
    };
    for _ in 0..bench.rounds {
        let ours = home.serve(&first.key, &[]).await?;
        measure(0, &ours.process, &ours.target(kind.era, SERVERS)).await?;
        ours.process.stop().await?;
        let proxy = mcp_proxy(&bench.upstream, kind, SERVERS).await?;
        measure(1, &proxy.process, &proxy.target).await?;
        proxy.process.stop().await?;
    }
    beside(
        report,
        "Memory with 100 servers",
        "MiB",
        "mcp-proxy",
        sizes,
        0.6,
    );
    beside(
        report,
        "Start to a full list of 100 servers",
        "ms",
        "mcp-proxy",
        starts,
        0.1,
    );
    Ok(())
}

pub async fn stdio(bench: &Bench, report: &mut Report) -> Result<()> {
    let kind = Kind::of(Era::Handshake);
    let (url, home, peers_home) = (
        bench.upstream.url(kind, "s0"),
        Home::new(None)?,
        TempDir::new()?,
    );
    home.run(&["add", "s0", &url]).await?;
    let [mut starts, mut sizes, mut cpus] = [const { [vec![], vec![]] }; 3];
    for _ in 0..bench.rounds {
        for (subject, prefix) in ["s0_", ""].into_iter().enumerate() {
            let mut process = match subject {
                0 => Process::start(&mut home.command(&["stdio"])?)?,
                _ => mcp_remote(&url, &peers_home)?,
            };
            let mut client = process.client().await?;
            ensure!(client.list().await? == kind.tools, "the list is not whole");
            client.call(prefix, ECHO).await?;
            starts[subject].push(process.age_ms());
            let load = Load::of(Some(&process), vec![client], vec![prefix.to_owned()]);
            let (mut loads, upstream) = ([load], &bench.upstream);
            cpus[subject].push(compare(&mut loads, upstream, ECHO, 1).await?[0].cpu);
            sizes[subject].push(process.resident_mib()?);
            process.stop().await?;
        }
    }
    beside(report, "stdio: CPU per call", "µs", "mcp-remote", cpus, 0.1);
    beside(report, "stdio: memory", "MiB", "mcp-remote", sizes, 0.1);
    beside(
        report,
        "stdio: start to a first result",
        "ms",
        "mcp-remote",
        starts,
        0.1,
    );
    Ok(())
}

pub async fn streams(bench: &Bench, report: &mut Report) -> Result<()> {
    const TENANTS: usize = 200;
    const EACH: usize = 50;
    const ALL: usize = TENANTS * EACH;
    let (upstream, home) = (&bench.upstream, Home::new(None)?);
    let service = home
        .serve(&home.run(&["key", "create", "--admin"]).await?, &[])
        .await?;
    let mut api = service.api().await?;
    api.reconcile("empty", &server_set(upstream, Kind::of(Era::Stateless), 0))
        .await?;
    let empty = service.process.resident_kib()?;
    for (tenant, era) in (0..TENANTS).zip([Era::Stateless, Era::Handshake].into_iter().cycle()) {
        let set = server_set(
            upstream,
            Kind {
                streams: true,
                ..Kind::of(era)
            },
            EACH,
        );
        ensure!(
            api.reconcile(&format!("t{tenant}"), &set).await? == EACH,
            "not every server is ready"
        );
    }
    until("every stream", async || {
        Ok(upstream.open_streams() == ALL as u64)
    })
    .await?;
    // What was learned is still being stored.
    tokio::time::sleep(Duration::from_secs(5)).await;
    let before = service.process.cpu()?;
    tokio::time::sleep(QUIET_SPELL).await;
    let share = (service.process.cpu()? - before).div_duration_f64(QUIET_SPELL);
    ensure!(
        upstream.open_streams() == ALL as u64,
        "some streams were closed"
    );
    let each = (service.process.resident_kib()? - empty) / ALL as f64;
    report.at_most(
        "10,000 connections with a stream: memory for each",
        "KiB",
        each,
        48.0,
    );
    report.at_most(
        "10,000 connections with a stream: CPU when quiet",
        "% of a core",
        share * 100.0,
        1.0,
    );
    Ok(())
}
