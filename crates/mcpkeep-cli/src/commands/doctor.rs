//! `mcpkeep doctor`

use console::style;
use mcpkeep::diagnosis::{Check, Outcome};
use mcpkeep::hint::Worded;
use mcpkeep::text::excerpt;
use mcpkeep::{Error, Result};

use crate::context::Context;
use crate::terminal::{Exit, indented, spin};

/// Where a step's words begin, after its outcome and its name.
const MARGIN: usize = 20;

/// Walk each step of connecting and signing in, and say which one fails
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep doctor linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<Exit> {
    let agent = context.agent().await?;
    let diagnosis = spin(&agent, &format!("Checking {name}"), agent.diagnose(&name)).await?;
    let diagnosis = diagnosis.worded(&context.output.reader);
    let steps = &diagnosis.steps;
    context
        .output
        .data(&diagnosis, || steps.iter().map(describe).collect());
    let failure = steps.iter().find_map(|check| check.error.as_ref());
    Ok(failure.map_or(Exit::Done, |error| error.code().into()))
}

fn describe(check: &Check) -> String {
    let outcome = match check.outcome {
        Outcome::Passed => style("ok").green(),
        Outcome::Failed => style("failed").red().bold(),
        _ => style("skipped").dim(),
    };
    let mut words = check.found.clone();
    for tried in &check.tried {
        words += &format!("\ntried: {}", excerpt(tried, 500));
    }
    if let Some(hint) = check.error.as_ref().and_then(Error::hint) {
        words += &format!("\nfix: {hint}");
    }
    format!(
        "{outcome:<9}{:<11}{}\n",
        check.step,
        indented(&words, MARGIN)
    )
}
