//! What it costs a host to start its local servers through `mcpkeep stdio --only`.

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::Bench;
use crate::client::Client;
use crate::local_server;
use crate::payload::{ECHO, Era};
use crate::process::Process;
use crate::report::{Report, median};
use crate::subjects::mcpkeep::Home;
use crate::upstream::Kind;

const HOSTS: usize = 3;
const SERVERS: usize = 8;

pub async fn wrapped(bench: &Bench, report: &mut Report) -> Result<()> {
    let (home, program) = (Home::new(None)?, std::env::current_exe()?);
    let starts = home.folder.path().join("starts");
    let [program, file] =
        [&program, &starts].map(|path| path.to_str().context("a path is not text"));
    let line = [program?, local_server::ARGUMENT, file?];
    let names: Vec<_> = (0..SERVERS).map(|number| format!("s{number}")).collect();
    let add_all = async |options: &[&str]| {
        for name in &names {
            home.run(&[&["add", name], options, &["--"], &line].concat())
                .await?;
        }
        anyhow::Ok(())
    };
    let through_us = |name: &str| home.command(&["stdio", "--only", name]);
    let direct = |_: &str| {
        let mut command = Command::new(line[0]);
        command.args(&line[1..]);
        Ok(command)
    };

    add_all(&[]).await?;
    let (mut times, mut sizes) = ([vec![], vec![]], [vec![], vec![]]);
    for _ in 0..bench.rounds {
        for (subject, command) in [&through_us as &dyn Fn(&str) -> _, &direct]
            .into_iter()
            .enumerate()
        {
            let mut entries = Vec::new();
            for name in &names {
                let (process, mut client) = listed(command(name)?).await?;
                client.call("", ECHO).await?;
                times[subject].push(process.age_ms());
                entries.push((process, client));
            }
            let each = entries
                .iter()
                .map(|(process, _)| process.proportional_mib());
            sizes[subject].push(each.sum::<Result<f64>>()? / SERVERS as f64);
            for (process, client) in entries {
                drop(client);
                process.ended().await?;
            }
        }
    }
    let added = |figures: [Vec<f64>; 2]| {
        figures
            .map(median)
            .into_iter()
            .reduce(|ours, direct| ours - direct)
    };
    report.at_most(
        "A wrapped entry: added time to a first result",
        "ms",
        added(times).unwrap_or(f64::NAN),
        15.0,
    );
    report.at_most(
        "A wrapped entry: added proportional memory",
        "MiB",
        added(sizes).unwrap_or(f64::NAN),
        6.0,
    );

    add_all(&["--lazy"]).await?;
    let (started, mut entries) = (|| std::fs::read(&starts).map(|dots| dots.len()), Vec::new());
    let before = started()?;
    for name in names.iter().cycle().take(HOSTS * SERVERS) {
        entries.push(listed(through_us(name)?).await?);
    }
    let early = started()? - before;
    entries[0].1.call("", ECHO).await?;
    ensure!(started()? > before + early, "the call started no child");
    report.at_most(
        "Three hosts with eight lazy servers: children before a call",
        "",
        early as f64,
        0.0,
    );
    Ok(())
}

async fn listed(mut command: Command) -> Result<(Process, Client)> {
    let mut process = Process::start(&mut command)?;
    let mut client = process.client().await?;
    ensure!(
        client.list().await? == Kind::of(Era::Handshake).tools,
        "the list is not whole"
    );
    Ok((process, client))
}
