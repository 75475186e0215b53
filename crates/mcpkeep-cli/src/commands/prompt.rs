//! `mcpkeep prompt`

use mcpkeep::{Entry, ListKind, Result};

use super::call::with_sign_in_hint;
use crate::args::Arguments;
use crate::context::Context;
use crate::terminal::{prompts, spin};

/// Fill in a prompt, and print its messages
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  mcpkeep prompt github review_pull_request number=12
  mcpkeep prompt github review_pull_request '{"number": "12"}' --json"#)]
pub struct Args {
    /// The server's name
    name: String,
    /// The server's own name for the prompt
    prompt: String,
    /// One JSON object, `-` to read it from stdin, or key=value pairs, whose values are text
    arguments: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent().await?, &context.output);
    let listing = agent.offer(&args.name).await?;
    let name = listing.server().as_str();
    let arguments = Arguments::read(&args.arguments).await?.into_text_json();
    let prompt = (listing.find(ListKind::Prompts, &args.prompt))
        .or_else(|| listing.find_exposed(ListKind::Prompts, &args.prompt))
        .map_or(args.prompt.as_str(), Entry::original_name);
    let getting = agent.get_prompt(name, prompt, arguments);
    let result = spin(&agent, &format!("Asking {name}"), getting).await;
    let result = result.map_err(|error| with_sign_in_hint(error, output, name))?;
    output.data(&result, || prompts::describe(&result));
    Ok(())
}
