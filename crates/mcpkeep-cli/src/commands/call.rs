//! `mcpkeep call`

use std::time::Duration;

use mcpkeep::{Agent, Code, Entry, Error, ListKind, Result, State};

use crate::arguments::Arguments;
use crate::context::Context;
use crate::exit::Exit;
use crate::output::result;
use crate::output::spinner::spin;
use crate::output::status::require_ready;
use crate::schema::InputSchema;
use crate::sign_in::how_to_finish;

/// The server's own start-up time-out, which is at most this, is what ends the wait.
const MAX_START: Duration = Duration::from_secs(86_400);

/// Call a tool, and print its result
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  mcpkeep call linear list_issues limit=3 query='login bug'
  mcpkeep call linear list_issues '{"limit": 3}' --json
  mcpkeep call linear create_issue - < issue.json"#)]
pub struct Args {
    /// The server's name
    name: String,
    /// The server's own name for the tool
    tool: String,
    /// One JSON object, `-` to read it from stdin, or key=value pairs typed by the tool's schema
    arguments: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let agent = context.agent().await?;
    let name = agent.status(&args.name).await?.name.to_string();
    let arguments = Arguments::read(&args.arguments).await?;
    let connecting = connect(context, &agent, &name, &args.tool);
    let entry = spin(&agent, &format!("Connecting to {name}"), connecting).await?;
    let schema = entry.as_ref().map(InputSchema::of).unwrap_or_default();
    for doubt in arguments.doubts(&schema) {
        context.output.warn(doubt);
    }
    let arguments = arguments.into_json(&schema)?;
    let tool = entry
        .as_ref()
        .map_or(args.tool.as_str(), Entry::original_name);

    let doing = format!("Calling {tool}");
    let outcome = tokio::select! {
        biased;
        signal = context.signals.claim() => Err(signal),
        outcome = spin(&agent, &doing, agent.call_tool(&name, tool, arguments)) => Ok(outcome),
    };
    let result = match outcome {
        Ok(Ok(result)) => result,
        Ok(Err(error)) if error.auth_url().is_some() => {
            return Err(error.with_hint(how_to_finish(context, &name)));
        }
        Ok(Err(error)) => return Err(error),
        Err(signal) => {
            let cancelled = Error::new(
                Code::OutcomeUnknown,
                "the call was cancelled, and may or may not have run",
            )
            .with_hint("check whether it took effect before you call it again");
            return Ok(context.output.stopped(signal, &cancelled));
        }
    };
    context.output.data(&result, || result::describe(&result));
    if !result.is_error() {
        return Ok(Exit::Done);
    }
    if !context.output.is_json() {
        let hint = format!(
            "{} lists the tools and their arguments",
            context.suggest(&format!("tools {name}"))
        );
        context.output.fail(
            &Error::new(Code::Rpc, format!("{name}: the tool reported a failure")).with_hint(hint),
        );
    }
    Ok(Exit::Failed)
}

/// Connects, so that the schema is the present one. A tool that is not found is left for the call
/// to explain, as is a sign-in, for which it makes a link.
async fn connect(
    context: &Context,
    agent: &Agent,
    name: &str,
    tool: &str,
) -> Result<Option<Entry>> {
    let status = agent.check(name, MAX_START).await?;
    if !matches!(status.state, State::NeedsAuth { .. }) {
        require_ready(context, &status)?;
    }
    let offer = agent.offer(name).await?;
    let entry = offer
        .find(ListKind::Tools, tool)
        .or_else(|| offer.find_exposed(ListKind::Tools, tool));
    Ok(entry.cloned())
}
