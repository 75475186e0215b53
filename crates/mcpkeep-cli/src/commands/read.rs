//! `mcpkeep read`

use mcpkeep::Result;

use super::call::with_sign_in_hint;
use crate::context::Context;
use crate::terminal::{resources, spin};

/// Read a resource, and print its text
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep read notes note://today
  mcpkeep read files file:///home/me/logo.png --json")]
pub struct Args {
    /// The server's name
    name: String,
    /// A listed URI, or one that fits a template
    uri: String,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent().await?, &context.output);
    let name = agent.status(&args.name).await?.name.to_string();
    let reading = agent.read_resource(&name, &args.uri);
    let result = spin(&agent, &format!("Asking {name}"), reading).await;
    let result = result.map_err(|error| with_sign_in_hint(error, output, &name))?;
    output.data(&result, || resources::describe(&result));
    Ok(())
}
