//! Keeping connections busy with calls, and what that cost.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::client::{Client, Target};
use crate::process::Process;
use crate::report::median;
use crate::upstream::Upstream;

const WARM_UP: Duration = Duration::from_millis(300);
const SPELL: Duration = Duration::from_secs(2);

/// One subject under load.
pub struct Load<'a> {
    process: Option<&'a Process>,
    clients: Vec<Client>,
    prefixes: Vec<String>,
    /// All that were answered, those that warmed it up included.
    pub calls: usize,
}

/// Times are in microseconds for each call.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub latency: f64,
    pub calls: u64,
    pub upstream_requests: u64,
}

impl<'a> Load<'a> {
    pub async fn on(
        process: Option<&'a Process>,
        target: &Target,
        connections: usize,
    ) -> Result<Self> {
        let clients = try_join_all((0..connections).map(|_| Client::connect(target))).await?;
        Ok(Self::of(process, clients, target.prefixes.clone()))
    }

    pub fn of(process: Option<&'a Process>, clients: Vec<Client>, prefixes: Vec<String>) -> Self {
        Self {
            process,
            clients,
            prefixes,
            calls: 0,
        }
    }

    async fn measure(&mut self, upstream: &Upstream, tool: &str) -> Result<Cost> {
        self.run(tool, WARM_UP).await?;
        let process = self.process;
        let cpu = || process.map_or(Ok(Duration::ZERO), Process::cpu);
        let (cpu_before, requests_before) = (cpu()?, upstream.requests());
        let latencies = self.run(tool, SPELL).await?;
        Ok(Cost {
            cpu: (cpu()? - cpu_before).as_secs_f64() * 1e6 / latencies.len() as f64,
            calls: latencies.len() as u64,
            upstream_requests: upstream.requests() - requests_before,
            latency: median(latencies),
        })
    }

    async fn run(&mut self, tool: &str, spell: Duration) -> Result<Vec<f64>> {
        let (end, prefixes) = (Instant::now() + spell, &self.prefixes);
        let stride = prefixes.len().div_ceil(self.clients.len());
        let callers = self
            .clients
            .iter_mut()
            .enumerate()
            .map(async |(place, client)| {
                let mut latencies = Vec::new();
                for prefix in prefixes.iter().cycle().skip(place * stride) {
                    let began = Instant::now();
                    if began >= end {
                        break;
                    }
                    client.call(prefix, tool).await?;
                    latencies.push(began.elapsed().as_secs_f64() * 1e6);
                }
                anyhow::Ok(latencies)
            });
        let latencies = try_join_all(callers).await?.concat();
        self.calls += latencies.len();
        Ok(latencies)
    }
}

/// Each subject's medians. They take turns in every round, so that a slow spell of the machine
/// meets them all.
pub async fn compare<const N: usize>(
    loads: &mut [Load<'_>; N],
    upstream: &Upstream,
    tool: &str,
    rounds: usize,
) -> Result<[Cost; N]> {
    let mut costs = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (load, costs) in loads.iter_mut().zip(&mut costs) {
            costs.push(load.measure(upstream, tool).await?);
        }
    }
    Ok(costs.map(|costs| Cost {
        cpu: median(costs.iter().map(|cost| cost.cpu).collect()),
        latency: median(costs.iter().map(|cost| cost.latency).collect()),
        calls: costs.iter().map(|cost| cost.calls).sum(),
        upstream_requests: costs.iter().map(|cost| cost.upstream_requests).sum(),
    }))
}
