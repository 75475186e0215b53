//! `mcpkeep show`

use mcpkeep::text::printable;
use mcpkeep::{Agent, Result, ServerName, ServerSpec, State};
use serde_json::json;

use crate::context::Context;
use crate::hosts::references::each_text;
use crate::hosts::secrets::Withheld;

/// Print all that is stored of a server's spec, with its secrets hidden
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep show linear\n  mcpkeep show files --reveal")]
pub struct Args {
    /// The server's name
    name: String,
    /// Print the secrets too
    #[arg(long)]
    reveal: bool,
}

pub async fn run(Args { name, reveal }: Args, context: &Context) -> Result<()> {
    let spec = current_spec(&context.agent().await?, &name).await?;
    let hidden = Withheld::from(&ServerName::new(&name)?, &spec);
    let mut shown = json!(if reveal { &spec } else { &hidden.spec });
    each_text(&mut shown, &mut |text| {
        for variable in hidden.values.keys().filter(|_| !reveal) {
            *text = text.replace(&format!("${{{variable}}}"), "***");
        }
    });
    context
        .output
        .data(&shown, || printable(&format!("{shown:#}")));
    Ok(())
}

/// The stored spec, except that a person's enable or disable outranks what it says.
pub(super) async fn current_spec(agent: &Agent, name: &str) -> Result<ServerSpec> {
    let mut spec = agent.spec(name).await?;
    spec.disabled = agent.status(name).await?.state == State::Disabled;
    Ok(spec)
}
