//! The benchmark that `scripts/bench` runs. It needs Linux.
//!
//! It knows mcpkeep only as a binary. A [`measures::Measure`] starts its subjects in front of the
//! [`upstream`], drives them with a [`client::Client`] that verifies every reply, and adds to a
//! [`report::Report`].

mod chart;
mod client;
mod database;
mod http;
mod load;
mod local_server;
mod measures;
mod origin;
mod payload;
mod process;
mod report;
mod subjects;
mod training;
mod upstream;

use std::env;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::measures::{Bench, MEASURES};
use crate::report::Report;
use crate::upstream::Upstream;

fn main() -> Result<ExitCode> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [first, starts] if first == local_server::ARGUMENT => {
            local_server::serve(starts).map(|()| ExitCode::SUCCESS)
        }
        [only] if only == training::ARGUMENT => train(),
        named => measure(named),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn train() -> Result<ExitCode> {
    training::train(&Upstream::start()?).await?;
    Ok(ExitCode::SUCCESS)
}

#[tokio::main(flavor = "current_thread")]
async fn measure(named: &[String]) -> Result<ExitCode> {
    let known = MEASURES.map(|measure| measure.name);
    if let Some(unknown) = named.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(
            "no measure is named `{unknown}`; there are {}",
            known.join(", ")
        );
    }
    let bench = Bench {
        upstream: Upstream::start()?,
        rounds: env::var("BENCH_ROUNDS").map_or(Ok(5), |rounds| rounds.parse())?,
    };
    let mut report = Report::default();
    for measure in MEASURES {
        if named.is_empty() || named.iter().any(|name| name == measure.name) {
            eprintln!("measuring {}", measure.name);
            let outcome = (measure.run)(&bench, &mut report).await;
            outcome.inspect_err(|_| print!("{report}"))?;
        }
    }
    print!("{report}");
    if let Some(path) = env::var_os("BENCH_CHART") {
        std::fs::write(path, chart::draw(&report.panels))?;
    }
    Ok(ExitCode::from(u8::from(report.misses_a_target())))
}
