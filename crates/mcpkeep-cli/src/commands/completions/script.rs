//! Shell completion. The scripts know the commands and options, and ask us for stored names.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::commands::Cli;
use crate::hosts::Host;

/// How the generated function begins, in bash and in zsh.
const FUNCTION: &str = "_mcpkeep() {\n";

pub fn script(shell: Shell) -> String {
    let mut bytes = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcpkeep", &mut bytes);
    let script = String::from_utf8_lossy(&bytes);
    let beginning_with = |lines| script.replacen(FUNCTION, &format!("{FUNCTION}{lines}\n"), 1);
    match shell {
        Shell::Bash => beginning_with(include_str!("names.bash")),
        Shell::Zsh => beginning_with(include_str!("names.zsh")),
        Shell::Fish => format!("{script}{}\n{}", fish_hosts(), include_str!("names.fish")),
        _ => script.into_owned(),
    }
}

/// The generated script for fish has the values of options only.
fn fish_hosts() -> String {
    let names: Vec<_> = Host::all().iter().copied().map(Host::id).collect();
    format!(
        "complete -c mcpkeep -n '__fish_mcpkeep_using_subcommand install uninstall' -f -a '{}'\n",
        names.join(" ")
    )
}

#[test]
fn three_shells_ask_for_names() {
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        assert!(script(shell).contains("completions --names-for"), "{shell}");
    }
}
