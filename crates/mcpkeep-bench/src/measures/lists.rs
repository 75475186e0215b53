//! How listing and searching grow with the number of tools.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Bench;
use crate::client::Client;
use crate::payload::Era;
use crate::report::{Pair, Report, median};
use crate::subjects::mcpkeep::connected;
use crate::upstream::Kind;

const SEARCH: &str = "mcp_search_tools";
const QUERY: &str = r#""name":"mcp_search_tools","arguments":{"query":"archive old invoices"}"#;

async fn milliseconds(work: impl Future<Output = Result<()>>) -> Result<f64> {
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed().as_secs_f64() * 1e3)
}

/// The time of a list, of a first search, which builds the index, and of a later one.
async fn times(bench: &Bench, servers: usize) -> Result<[f64; 3]> {
    let kind = Kind {
        tools: 100,
        ..Kind::of(Era::Handshake)
    };
    let (home, listing) = connected(&bench.upstream, kind, servers).await?;
    let mut lister = Client::connect(&listing.target(kind.era, servers)).await?;
    let [mut lists, mut firsts, mut searches] = [const { vec![] }; 3];
    for _ in 0..bench.rounds {
        let searching = home.serve(&listing.key, &["--tools", "search"]).await?;
        let mut searcher = Client::connect(&searching.target(kind.era, servers)).await?;
        for prefix in searching.target(kind.era, servers).prefixes {
            searcher.call(&prefix, crate::payload::ECHO).await?;
        }
        let mut search = async || {
            ensure!(
                searcher
                    .count_tools("tools/call", Some(SEARCH), QUERY)
                    .await?
                    > 0,
                "nothing was found"
            );
            Ok(())
        };
        let mut list = async || {
            ensure!(
                lister.list().await? == servers * kind.tools,
                "the list is not whole"
            );
            Ok(())
        };
        firsts.push(milliseconds(search()).await?);
        for _ in 0..10 {
            searches.push(milliseconds(search()).await?);
        }
        for _ in 0..10 {
            lists.push(milliseconds(list()).await?);
        }
    }
    Ok([lists, firsts, searches].map(median))
}

pub async fn lists(bench: &Bench, report: &mut Report) -> Result<()> {
    let (large, small) = (times(bench, 100).await?, times(bench, 10).await?);
    for (place, measure) in ["`tools/list`", "a first search", "a later search"]
        .into_iter()
        .enumerate()
    {
        let pair = Pair {
            unit: "ms",
            ours: large[place],
            other: ("1,000 tools", small[place]),
        };
        report.ratio(&format!("10,000 tools: {measure}"), pair, 12.0);
    }
    Ok(())
}
