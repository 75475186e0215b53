//! What holds for every command and option.

use std::collections::BTreeSet;

use clap::{Command, CommandFactory};
use mcpkeep::hint::{Action, Reader, Subject};

use super::{Cli, DESTRUCTIVE, OPERATOR_HEADING, TerminalReader, reword, with_short_help};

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

#[test]
fn a_commands_help_has_its_own_options_first_and_only_serve_has_the_operators() {
    for (path, command) in all_commands() {
        let words = path.iter().map(String::as_str);
        let words = ["mcpkeep"].into_iter().chain(words).chain(["--help"]);
        let help = with_short_help(Cli::command()).try_get_matches_from(words);
        let help = help.unwrap_err().to_string();
        let (own, global) = help.split_once("\nGlobal options").unwrap();
        let global = global.split("\nExample").next().unwrap();
        for option in command.get_arguments().filter(|o| !o.is_positional()) {
            let long = format!("--{}", option.get_long().unwrap());
            let lists = |text: &str| {
                let is_it = |line: &str| line.split_whitespace().take(2).any(|word| word == long);
                text.lines().any(is_it)
            };
            let is_left_out = option.get_help_heading() == Some(OPERATOR_HEADING)
                && !path.is_empty()
                && path != ["serve"];
            match option.is_global_set() {
                true => assert_eq!(lists(global), !is_left_out, "{long} in {help}"),
                false => assert!(lists(own), "{long} in {help}"),
            }
        }
    }
}

#[test]
fn a_guess_at_a_command_is_never_a_destructive_one() {
    let hint = |line: &str| {
        let error = Cli::command().try_get_matches_from(line.split(' '));
        reword(&error.unwrap_err()).hint().unwrap().to_owned()
    };
    for words in [
        "remake",
        "remote",
        "reload",
        "logoff",
        "log",
        "key review",
        "tenant rename",
        "reinstall",
        "keys",
    ] {
        let hint = hint(&format!("mcpkeep {words}"));
        let names = |command: &str| hint.contains(&format!("`{command}`"));
        assert!(!DESTRUCTIVE.split(' ').any(names), "{words}: {hint}");
    }
    assert_eq!(hint("mcpkeep remote"), "see `mcpkeep --help`");
    assert_eq!(hint("mcpkeep stauts"), "did you mean `status`?");
}

/// The names that are given to `Part::field` or `Part::setting` in the sources under `folder`.
fn names_in_hints(folder: &std::path::Path, call: &str, names: &mut BTreeSet<String>) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            names_in_hints(&path, call, names);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = std::fs::read_to_string(path).unwrap();
            let opening = format!("Part::{call}(\"");
            let calls = source.split(&opening).skip(1);
            names.extend(calls.map(|rest| rest.split('"').next().unwrap().to_owned()));
        }
    }
}

#[test]
fn every_field_and_setting_that_a_hint_names_has_an_option() {
    let crates = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (all, reader) = (all_commands(), TerminalReader::default());
    for (call, verb) in [("field", "add"), ("setting", "serve")] {
        let mut names = BTreeSet::new();
        names_in_hints(&crates, call, &mut names);
        assert!(names.len() > 3, "{names:?}");
        let (_, command) = all.iter().find(|(path, _)| *path == [verb]).unwrap();
        // A server's command is no option: it follows `--`.
        for name in names.iter().filter(|name| *name != "command") {
            let words = match call {
                "field" => reader.field(name),
                _ => reader.setting(name),
            };
            let long = words
                .as_deref()
                .and_then(|words| words.split(' ').next()?.strip_prefix("--"));
            let exists = long.is_some()
                && command
                    .get_arguments()
                    .any(|option| option.get_long() == long);
            assert!(exists, "the {call} `{name}` is worded as {words:?}");
        }
    }
}

#[test]
fn a_suggested_command_parses_and_reaches_the_same_tenant_and_agent() {
    use Action::*;
    let (tenant, agent) = ("o'brien $HOME", "shop; ls");
    let reader = TerminalReader::new(tenant, agent, false);
    let subject = Subject {
        server: "wiki".into(),
        ..Subject::default()
    };
    for action in [
        SignIn,
        SignInAgain,
        SignOut,
        GiveToken,
        Reconnect,
        Enable,
        Approve,
        Edit,
        Remove,
        Diagnose,
        ListTools,
        ListServers,
    ] {
        let phrase = reader.action(action, &subject).unwrap();
        let words = shlex::split(phrase.split('`').nth(1).unwrap()).unwrap();
        let options = <Cli as clap::Parser>::try_parse_from(words)
            .unwrap()
            .options;
        assert_eq!((&*options.tenant, &*options.agent), (tenant, agent));
    }
}
