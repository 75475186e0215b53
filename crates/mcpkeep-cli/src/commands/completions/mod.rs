//! `mcpkeep completions`

mod names;
mod script;

use clap_complete::Shell;
use mcpkeep::Result;
use serde_json::json;

use crate::context::Context;

/// Print a script that completes commands, options and your servers' names
#[derive(clap::Args)]
#[command(
    override_usage = "mcpkeep completions [OPTIONS] <SHELL>",
    after_help = "\
Examples:
  mcpkeep completions bash > ~/.local/share/bash-completion/completions/mcpkeep
  mcpkeep completions zsh > ~/.zfunc/_mcpkeep
  mcpkeep completions fish > ~/.config/fish/completions/mcpkeep.fish

Bash, zsh and fish also get the names of servers and tools. Completing connects nothing."
)]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true, required_unless_present = "names_for")]
    shell: Option<Shell>,
    /// Print the names that fit at the end of this command line, as the scripts ask for them
    #[arg(long, value_name = "LINE", conflicts_with = "shell")]
    names_for: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let output = &context.output;
    if let Some(shell) = args.shell {
        let script = script::script(shell);
        output.data(&json!({"script": script}), || script.clone());
    } else if let Some(line) = args.names_for {
        let names = names::names_for(&line, context).await?;
        output.data(&json!({"names": names}), || names.join("\n"));
    }
    Ok(())
}
