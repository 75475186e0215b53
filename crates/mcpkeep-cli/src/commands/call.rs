//! `mcpkeep call`

use std::time::Duration;

use mcpkeep::protocol::{CallTarget, Ending, Object};
use mcpkeep::{Agent, Code, Entry, Error, Json, ListKind, Progress, Result, State};
use tokio::sync::watch;

use crate::args::{Arguments, user};
use crate::context::Context;
use crate::schema::InputSchema;
use crate::terminal::calls::AskAtTerminal;
use crate::terminal::status::how_to_finish;
use crate::terminal::status::require_ready;
use crate::terminal::{Exit, Output, input, spin, spin_changing, tool_result};

/// The longest start-up time-out that a spec can have. The server's own one ends the wait.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(86_400);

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
    /// A name for this call, by which `mcpkeep calls --request-id` finds it
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let mut caller = user();
    caller.request_id = args.request_id;
    let mut builder = context.options.builder()?.acting_as(caller.clone());
    if input::is_interactive() && !context.output.is_json() {
        builder = builder.approval_handler(AskAtTerminal);
    }
    context.open(builder).await?;
    let (agent, output) = (context.agent().await?, &context.output);
    // The library logs only the calls that it is asked to make.
    let log_refusal = |server: Option<&String>, error: &Error| {
        let params = Object::new().with("name", Json::of(&args.tool));
        let mut recorder = agent.gateway().record_call(caller.clone(), &params);
        if let Some(server) = server {
            recorder.set_target(CallTarget::new(server.clone(), args.tool.clone()).into());
        }
        recorder.end(Ending::Error(error), |_| {});
    };
    let status = agent.status(&args.name).await;
    let name = (status.inspect_err(|error| log_refusal(None, error))?.name).to_string();
    let arguments = Arguments::read(&args.arguments).await?;
    let connecting = connect(context, &agent, &name, &args.tool);
    let entry = spin(&agent, &format!("Connecting to {name}"), connecting).await;
    let entry = entry.inspect_err(|error| log_refusal(Some(&name), error))?;
    let schema = entry.as_ref().map(InputSchema::of).unwrap_or_default();
    for warning in arguments.likely_typos(&schema) {
        output.warn(warning);
    }
    let arguments = arguments.into_json(&schema)?;
    let tool = entry
        .as_ref()
        .map_or(args.tool.as_str(), Entry::original_name);

    let (report, latest) = watch::channel(None);
    let on_progress = |progress| drop(report.send_replace(Some(progress)));
    let calling = agent.call_tool_with_progress(&name, tool, arguments, on_progress);
    let doing = || describe(tool, latest.borrow().as_ref());
    let outcome = tokio::select! {
        biased;
        signal = context.signals.claim() => Err(signal),
        outcome = spin_changing(&agent, doing, calling) => Ok(outcome),
    };
    let result = match outcome {
        Ok(Ok(result)) => result,
        Ok(Err(error)) => return Err(with_sign_in_hint(error, output, &name)),
        Err(signal) => {
            let cancelled = Error::new(
                Code::OutcomeUnknown,
                "the call was cancelled, and may or may not have run",
            )
            .with_hint("check whether it took effect before you call it again");
            return Ok(output.stopped(signal, &cancelled));
        }
    };
    output.data(&result, || tool_result::describe(&result));
    if !result.is_error() {
        return Ok(Exit::Done);
    }
    if !output.is_json() {
        let hint = format!(
            "{} lists the tools and their arguments",
            output.suggest(&format!("tools {name}"))
        );
        output.fail(
            &Error::new(Code::Rpc, format!("{name}: the tool reported a failure")).with_hint(hint),
        );
    }
    Ok(Exit::Failed)
}

fn describe(tool: &str, progress: Option<&Progress>) -> String {
    let share = progress.and_then(|it| Some(format!(" ({}/{})", it.done, it.total?)));
    let message = progress.and_then(|it| Some(format!(": {}", it.message.as_ref()?)));
    format!(
        "Calling {tool}{}{}",
        share.unwrap_or_default(),
        message.unwrap_or_default()
    )
}

/// An error that has a sign-in link also says how to finish with it.
pub(super) fn with_sign_in_hint(error: Error, output: &Output, name: &str) -> Error {
    match error.auth_url() {
        Some(_) => error.with_hint(how_to_finish(output, name)),
        None => error,
    }
}

/// Connects, and returns the tool's current definition. An unknown tool or a needed sign-in is no
/// error here, since the call reports those better.
async fn connect(
    context: &Context,
    agent: &Agent,
    name: &str,
    tool: &str,
) -> Result<Option<Entry>> {
    let status = agent.check(name, STARTUP_TIMEOUT).await?;
    if !matches!(status.state, State::NeedsAuth { .. }) {
        require_ready(&context.output, &status)?;
    }
    let offer = agent.offer(name).await?;
    let entry = offer
        .find(ListKind::Tools, tool)
        .or_else(|| offer.find_exposed(ListKind::Tools, tool));
    Ok(entry.cloned())
}
