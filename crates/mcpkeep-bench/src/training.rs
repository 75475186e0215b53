//! The work that a released binary is optimised for. `scripts/dist` runs it on an instrumented
//! build, which writes its profile when it exits.
//!
//! The compiler optimises all code that this does not run for size.

use anyhow::Result;

use crate::client::Client;
use crate::load::{Load, compare};
use crate::payload::{ECHO, Era, LARGE};
use crate::process::Process;
use crate::subjects::mcpkeep::connected;
use crate::upstream::{Kind, Transport, Upstream};

pub const ARGUMENT: &str = "train";
const SERVERS: usize = 20;

pub async fn train(upstream: &Upstream) -> Result<()> {
    for era in [Era::Handshake, Era::Stateless] {
        for transport in [Transport::Plain, Transport::Https1, Transport::Https2] {
            for needs_token in [false, true] {
                let kind = Kind {
                    transport,
                    needs_token,
                    // The upstream sends no events over HTTP/2.
                    sse: needs_token && transport != Transport::Https2,
                    tools: 50,
                    ..Kind::of(era)
                };
                train_on(upstream, kind).await?;
            }
        }
    }
    Ok(())
}

async fn train_on(upstream: &Upstream, kind: Kind) -> Result<()> {
    let (home, first) = connected(upstream, kind, SERVERS).await?;
    first.process.terminate().await?;
    // Most processes start from servers that are stored.
    let service = home
        .serve(&first.key, &["--ca-file", &home.ca_file()?])
        .await?;
    let target = service.target(kind.era, SERVERS);
    Client::connect(&target).await?.list().await?;
    let mut loads = [Load::on(None, &target, 16).await?];
    compare(&mut loads, upstream, ECHO, 1).await?;
    if kind.transport == Transport::Plain {
        compare(&mut loads, upstream, LARGE, 1).await?;
    }
    drop(loads);
    service.process.terminate().await?;

    if (kind.transport, kind.era) == (Transport::Plain, Era::Handshake) {
        let mut stdio = Process::start(&mut home.command(&["stdio"])?)?;
        let load = Load::of(None, vec![stdio.client().await?], target.prefixes);
        compare(&mut [load], upstream, ECHO, 1).await?;
        stdio.ended().await?;
    }
    Ok(())
}
