//! `mcpkeep doctor`

use console::style;
use mcpkeep::text::excerpt;
use mcpkeep::{Check, Error, Outcome, Result};

use crate::context::Context;
use crate::exit::Exit;
use crate::output::indented;
use crate::output::spinner::spin;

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
    let tried = check
        .tried
        .iter()
        .map(|tried| format!("\ntried: {}", excerpt(tried, 500)));
    let fix = check
        .error
        .iter()
        .filter_map(Error::hint)
        .map(|hint| format!("\nfix: {hint}"));
    let words = check.found.clone() + &tried.chain(fix).collect::<String>();
    format!(
        "{outcome:<9}{:<11}{}\n",
        check.step,
        indented(&words, MARGIN)
    )
}
