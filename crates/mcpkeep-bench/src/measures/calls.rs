//! What one relayed call costs.

use anyhow::{Result, ensure};

use super::Bench;
use crate::chart::Panel;
use crate::load::{Cost, Load, compare};
use crate::payload::{ECHO, Era, LARGE};
use crate::report::{Pair, Report};
use crate::subjects::mcpkeep::connected;
use crate::subjects::peers::{direct, mcp_proxy, mcpstead, nginx};
use crate::upstream::{Kind, Transport};

const CONNECTIONS: usize = 32;
const ERAS: [Era; 2] = [Era::Handshake, Era::Stateless];

/// Ours, and then nginx's.
async fn beside_nginx(
    bench: &Bench,
    kind: Kind,
    tool: &str,
    connections: usize,
) -> Result<[Cost; 2]> {
    let (home, ours) = connected(&bench.upstream, kind, 1).await?;
    let nginx = nginx(&bench.upstream, kind).await?;
    let mut loads = [
        Load::on(Some(&ours.process), &ours.target(kind.era, 1), connections).await?,
        Load::on(Some(&nginx.process), &nginx.target, connections).await?,
    ];
    let costs = compare(&mut loads, &bench.upstream, tool, bench.rounds).await?;
    let calls = loads[0].calls;
    drop(loads);
    ours.process.stop().await?;
    let audited = home.audited_calls()?;
    ensure!(audited == calls, "{audited} of {calls} calls were audited");
    Ok(costs)
}

fn cpu_beside_nginx([ours, nginx]: [Cost; 2]) -> Pair<'static> {
    Pair {
        unit: "µs",
        ours: ours.cpu,
        other: ("nginx", nginx.cpu),
    }
}

pub async fn calls(bench: &Bench, report: &mut Report) -> Result<()> {
    let mut all = Vec::new();
    for era in ERAS {
        for needs_token in [false, true] {
            let costs = beside_nginx(
                bench,
                Kind {
                    needs_token,
                    ..Kind::of(era)
                },
                ECHO,
                CONNECTIONS,
            )
            .await?;
            let token = if needs_token { ", with a token" } else { "" };
            report.ratio(
                &format!("CPU per call, {} era{token}", era.name()),
                cpu_beside_nginx(costs),
                1.75,
            );
            all.push(costs);
        }
    }
    let sum = |count: fn(&Cost) -> u64| all.iter().map(|[ours, _]| count(ours)).sum::<u64>() as f64;
    let per_call = sum(|cost| cost.upstream_requests) / sum(|cost| cost.calls);
    report.at_most("Upstream requests per call", "", per_call, 1.0);
    Ok(())
}

/// As servers are deployed: behind TLS, and replying with events.
pub async fn deployed(bench: &Bench, report: &mut Report) -> Result<()> {
    for (what, transport, sse, target) in [
        ("to HTTPS with HTTP/1.1", Transport::Https1, false, 1.5),
        ("to HTTPS with HTTP/2", Transport::Https2, false, 1.5),
        ("with SSE replies", Transport::Plain, true, 2.0),
    ] {
        let kind = Kind {
            transport,
            sse,
            ..Kind::of(Era::Handshake)
        };
        let costs = beside_nginx(bench, kind, ECHO, CONNECTIONS).await?;
        report.ratio(
            &format!("CPU per call, {what}"),
            cpu_beside_nginx(costs),
            target,
        );
    }
    Ok(())
}

/// The other MCP proxies speak to their servers in the handshake era only.
pub async fn peers(bench: &Bench, report: &mut Report) -> Result<()> {
    let (upstream, kind) = (&bench.upstream, Kind::of(Era::Handshake));
    let (_home, ours) = connected(upstream, kind, 1).await?;
    let nginx = nginx(upstream, kind).await?;
    let (stead, proxy) = (
        mcpstead(upstream, kind).await?,
        mcp_proxy(upstream, kind, 1).await?,
    );
    let mut loads = [
        Load::on(Some(&nginx.process), &nginx.target, CONNECTIONS).await?,
        Load::on(Some(&ours.process), &ours.target(kind.era, 1), CONNECTIONS).await?,
        Load::on(Some(&stead.process), &stead.target, CONNECTIONS).await?,
        Load::on(Some(&proxy.process), &proxy.target, CONNECTIONS).await?,
    ];
    let cpu = compare(&mut loads, upstream, ECHO, bench.rounds)
        .await?
        .map(|cost| cost.cpu);
    let beside_stead = Pair {
        unit: "µs",
        ours: cpu[1],
        other: ("mcpstead", cpu[2]),
    };
    report.ratio("CPU per call, beside the nearest peer", beside_stead, 1.0);
    let names = ["nginx", "mcpkeep", "mcpstead", "mcp-proxy"];
    report.panels.push(Panel {
        title: "CPU per call",
        unit: "µs",
        bars: names.into_iter().zip(cpu).collect(),
    });
    Ok(())
}

pub async fn latency(bench: &Bench, report: &mut Report) -> Result<()> {
    let upstream = &bench.upstream;
    for era in ERAS {
        let kind = Kind::of(era);
        let (_home, ours) = connected(upstream, kind, 1).await?;
        let nginx = nginx(upstream, kind).await?;
        // It speaks to its servers in the handshake era only.
        let proxy = mcp_proxy(upstream, Kind::of(Era::Handshake), 1).await?;
        let mut loads = [
            Load::on(None, &direct(upstream, kind), 1).await?,
            Load::on(None, &nginx.target, 1).await?,
            Load::on(None, &ours.target(era, 1), 1).await?,
            Load::on(None, &proxy.target, 1).await?,
        ];
        let costs = compare(&mut loads, upstream, ECHO, bench.rounds).await?;
        let [direct, nginx, ours, proxy] = costs.map(|cost| cost.latency);
        let added = Pair {
            unit: "µs",
            ours: ours - direct,
            other: ("nginx", nginx - direct),
        };
        report.ratio(
            &format!("Added median latency, {} era", era.name()),
            added,
            2.0,
        );
        if era == Era::Handshake {
            report.panels.push(Panel {
                title: "Median latency on one connection",
                unit: "µs",
                bars: vec![
                    ("direct", direct),
                    ("nginx", nginx),
                    ("mcpkeep", ours),
                    ("mcp-proxy", proxy),
                ],
            });
        }
    }
    Ok(())
}

pub async fn servers(bench: &Bench, report: &mut Report) -> Result<()> {
    let (upstream, kind) = (&bench.upstream, Kind::of(Era::Stateless));
    let (_home, one) = connected(upstream, kind, 1).await?;
    let (_home, many) = connected(upstream, kind, 1000).await?;
    let mut loads = [
        Load::on(
            Some(&many.process),
            &many.target(kind.era, 1000),
            CONNECTIONS,
        )
        .await?,
        Load::on(Some(&one.process), &one.target(kind.era, 1), CONNECTIONS).await?,
    ];
    let [many, one] = compare(&mut loads, upstream, ECHO, bench.rounds).await?;
    let pair = Pair {
        unit: "µs",
        ours: many.cpu,
        other: ("one server", one.cpu),
    };
    report.ratio("CPU per call, to 1,000 servers in turn", pair, 1.2);
    Ok(())
}

pub async fn large(bench: &Bench, report: &mut Report) -> Result<()> {
    for era in ERAS {
        let costs = beside_nginx(bench, Kind::of(era), LARGE, 4).await?;
        report.ratio(
            &format!("CPU per 1 MiB result, {} era", era.name()),
            cpu_beside_nginx(costs),
            3.0,
        );
    }
    Ok(())
}
