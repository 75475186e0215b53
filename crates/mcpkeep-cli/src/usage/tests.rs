//! What holds for every command and option.

use std::collections::BTreeSet;

use clap::{Command, CommandFactory};

use super::Cli;

/// Each command at any depth, with the words that name it.
fn all_commands() -> Vec<(Vec<String>, Command)> {
    let mut root = Cli::command().disable_help_subcommand(true);
    // This hands the global options down.
    root.build();
    let (mut waiting, mut all) = (vec![(Vec::new(), root)], Vec::new());
    while let Some((path, command)) = waiting.pop() {
        for inner in command.get_subcommands() {
            let path = [&path[..], &[inner.get_name().to_owned()]].concat();
            waiting.push((path, inner.clone()));
        }
        all.push((path, command));
    }
    assert!(all.iter().any(|(path, _)| *path == ["key", "revoke"]));
    all
}

/// The words of each run of `mcpkeep` in the help's examples.
fn examples(command: &Command) -> Vec<Vec<String>> {
    let help = command.get_after_help().unwrap_or_default().to_string();
    let lines = help.lines().filter(|line| line.starts_with("  "));
    let mut runs = Vec::new();
    for words in lines.map(|line| shlex::split(line).unwrap()) {
        let parts = words.split(|word| ["|", "<", ">"].contains(&word.as_str()));
        runs.extend(parts.filter(|part| part[0] == "mcpkeep").map(Vec::from));
    }
    runs
}

#[test]
fn the_options_of_all_commands_fit_together() {
    Cli::command().debug_assert();
}

#[test]
fn every_commands_help_has_an_example_of_it_that_parses() {
    for (path, command) in all_commands() {
        let examples = examples(&command);
        let is_of_it = |words: &Vec<String>| words[1..].starts_with(&path);
        assert!(examples.iter().any(is_of_it), "{path:?} has no example");
        for words in examples {
            let parsed = Cli::command().try_get_matches_from(&words);
            assert!(parsed.is_ok(), "{words:?}: {}", parsed.unwrap_err());
        }
    }
}

#[test]
fn the_manual_names_every_command_and_option() {
    let manual = include_str!("../../../../docs/cli.md");
    let providers = include_str!("../../../../docs/sign-in.md");
    let has = |page: &str, word: &str| {
        let mut words = page.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        words.any(|found| found == word)
    };
    let mut missing = BTreeSet::new();
    for (path, command) in all_commands() {
        let name = path.join(" ");
        if !manual.contains(&format!("`{name}")) {
            missing.insert(name);
        }
        for option in command.get_arguments() {
            let is_oauth = (option.get_help_heading()).is_some_and(|h| h.starts_with("OAuth"));
            let page = if is_oauth { providers } else { manual };
            let long = option.get_long().map(|long| format!("--{long}"));
            missing.extend(long.filter(|long| !has(page, long)));
        }
    }
    assert!(missing.is_empty(), "docs/cli.md lacks {missing:?}");
}

#[test]
fn every_option_of_serve_has_a_variable_that_is_named_after_it() {
    let all = all_commands();
    let (_, serve) = all.iter().find(|(path, _)| *path == ["serve"]).unwrap();
    assert!(
        serve
            .get_arguments()
            .any(|option| option.get_id() == "home")
    );
    for option in serve.get_arguments().filter(|o| o.get_id() != "help") {
        let long = option.get_long().unwrap();
        let variable = format!("MCPKEEP_{}", long.to_uppercase().replace('-', "_"));
        assert_eq!(option.get_env(), Some(variable.as_ref()), "--{long}");
    }
}
