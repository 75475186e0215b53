//! Measures tool search on the tools of real servers, which are listed and never called.
//!
//! ```sh
//! crates/mcpkeep/data/recall/install.sh
//! cargo run -p mcpkeep --example search_recall
//! ```
//!
//! `-- --tuning` leaves out the held-out queries and shows each miss. `-- --tools` prints the tools.

use std::error::Error;
use std::path::Path;

use mcpkeep::{Agent, Entry, Manager, ServerSpec};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Each server's name, its program under `target/recall`, and the program's arguments.
const SERVERS: &str = "\
    chart npm/node_modules/.bin/mcp-server-chart
    context7 npm/node_modules/.bin/context7-mcp
    excel python/bin/excel-mcp-server stdio
    fetch python/bin/mcp-server-fetch
    filesystem npm/node_modules/.bin/mcp-server-filesystem .
    git python/bin/mcp-server-git
    github npm/node_modules/.bin/mcp-server-github
    kubernetes npm/node_modules/.bin/mcp-server-kubernetes
    memory npm/node_modules/.bin/mcp-server-memory
    notion npm/node_modules/.bin/notion-mcp-server
    playwright npm/node_modules/.bin/playwright-mcp
    sqlite python/bin/mcp-server-sqlite
    time python/bin/mcp-server-time
    wikipedia python/bin/wikipedia-mcp
    word python/bin/word_mcp_server";

struct Query {
    text: &'static str,
    /// Any one of these exposed tools would do.
    right: Vec<&'static str>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/recall");
    let folder = (folder.canonicalize()).map_err(|_| "run data/recall/install.sh first")?;
    let manager = Manager::builder().home(folder.join("home")).build().await?;
    let outcome = run(&manager.tenant("default")?.agent("recall")?, &folder).await;
    manager.shutdown().await;
    outcome
}

async fn run(agent: &Agent, folder: &Path) -> Result<()> {
    let tools = collect(agent, folder).await?;
    println!(
        "{} tools of {} servers",
        tools.len(),
        SERVERS.lines().count()
    );
    let [tuning, held_out] = halves(&tools)?;
    match std::env::args().nth(1).as_deref() {
        None => {
            measure(agent, "tuning", &tuning, false).await?;
            measure(agent, "held out", &held_out, false).await?;
        }
        Some("--tuning") => measure(agent, "tuning", &tuning, true).await?,
        Some("--tools") => println!("{}", serde_json::to_string_pretty(&tools)?),
        Some(_) => return Err("the options are --tuning and --tools".into()),
    }
    Ok(())
}

/// Starts only the servers whose tools the store does not remember.
async fn collect(agent: &Agent, folder: &Path) -> Result<Vec<Entry>> {
    for line in SERVERS.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [name, program, args @ ..] = &words[..] else {
            return Err(format!("no program in `{line}`").into());
        };
        if agent
            .status(name)
            .await
            .is_ok_and(|status| status.tool_count > 0)
        {
            continue;
        }
        let program = folder.join(program).display().to_string();
        let mut spec = ServerSpec::local(program, args.iter().copied()).trusted();
        spec.cwd = Some(folder.display().to_string());
        let status = agent.replace(name, spec).await?;
        if status.tool_count == 0 {
            return Err(format!("{name} listed no tools: {:?}", status.state).into());
        }
        eprintln!("{name}: {} tools", status.tool_count);
    }
    Ok(agent.tools().await?)
}

/// The first, third, fifth… query is for tuning, and the others are held out.
fn halves(tools: &[Entry]) -> Result<[Vec<Query>; 2]> {
    let mut halves = [Vec::new(), Vec::new()];
    let lines = include_str!("../data/recall/queries.tsv").lines();
    for (index, line) in lines.filter(|line| !line.starts_with('#')).enumerate() {
        let (text, right) = line.split_once('\t').ok_or("a query has no tools")?;
        let right: Vec<&str> = right.split(' ').collect();
        let is_missing = |name: &&&str| tools.iter().all(|tool| tool.name() != **name);
        if let Some(missing) = right.iter().find(is_missing) {
            return Err(format!("no server has the tool `{missing}`").into());
        }
        halves[index % 2].push(Query { text, right });
    }
    Ok(halves)
}

async fn measure(agent: &Agent, half: &str, queries: &[Query], show_misses: bool) -> Result<()> {
    let mut ranks = Vec::new();
    for query in queries {
        let found = agent.search_tools(query.text, 10).await?;
        let names: Vec<&str> = found.iter().map(Entry::name).collect();
        let rank = names.iter().position(|name| query.right.contains(name));
        if show_misses && rank.is_none_or(|rank| rank >= 5) {
            println!(
                "{}\n  right: {:?}\n  found: {names:?}",
                query.text, query.right
            );
        }
        ranks.extend(rank);
    }
    for first in [1, 5, 10] {
        let hits = ranks.iter().filter(|rank| **rank < first).count();
        let recall = hits as f64 / queries.len() as f64;
        println!(
            "{half}: recall at {first}: {recall:.2} ({hits} of {})",
            queries.len()
        );
    }
    Ok(())
}
