//! The commands and options that scripts rely on, without their help text.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

fn describe_option(option: &Arg) -> String {
    let mut words = vec![option.to_string()];
    let mut add = |label: &str, values: Vec<String>| {
        words.extend((!values.is_empty()).then(|| format!("{label}={}", values.join(","))));
    };
    let text = |value: &std::ffi::OsStr| value.to_string_lossy().into_owned();
    let short = option.get_short().map(String::from);
    add("short", short.into_iter().collect());
    let aliases = option.get_all_aliases().unwrap_or_default();
    add("alias", aliases.into_iter().map(String::from).collect());
    add("env", option.get_env().map(text).into_iter().collect());
    if option.get_action().takes_values() {
        let defaults = option.get_default_values().iter();
        add("default", defaults.map(|value| text(value)).collect());
        let choices = option.get_possible_values().into_iter();
        add("of", choices.map(|one| one.get_name().into()).collect());
    }
    let repeats = matches!(option.get_action(), clap::ArgAction::Append);
    words.extend(repeats.then(|| "repeats".to_owned()));
    words.extend(option.is_required_set().then(|| "required".to_owned()));
    format!("  {}\n", words.join(" "))
}

fn describe(command: &Command, parents: &str) -> String {
    let path = format!("{parents}{} ", command.get_name());
    let aliases = command
        .get_all_aliases()
        .map(|name| format!("alias={name} "));
    let heading = path.clone() + &aliases.collect::<String>();
    let is_own = |option: &&Arg| {
        option.get_id() != "help" && (parents.is_empty() || !option.is_global_set())
    };
    let mut options = Vec::from_iter(command.get_arguments().filter(is_own));
    options.sort_by_key(|option| (option.get_long(), option.get_index()));
    let mut children = Vec::from_iter(command.get_subcommands());
    children.retain(|child| child.get_name() != "help");
    children.sort_by_key(|child| child.get_name());

    let mut text = format!("{}\n", heading.trim_end());
    text.extend(options.into_iter().map(describe_option));
    text.extend(children.into_iter().map(|child| describe(child, &path)));
    text
}

#[test]
fn the_commands_and_options_are_as_recorded() {
    let mut root = Cli::command();
    root.build();
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!("options", describe(&root, ""));
    });
}
