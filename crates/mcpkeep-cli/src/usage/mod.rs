//! Reading the command line, and saying what is wrong with it.

#[cfg(test)]
mod snapshot;
#[cfg(test)]
mod tests;

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory, FromArgMatches};
use mcpkeep::{Error, text};

use crate::args::OPERATOR_HEADING;
use crate::commands::Cli;
use crate::error::invalid;
use crate::terminal::{Exit, Output, TerminalReader};

/// The commands that delete something or lock someone out. A guess at a word never names one.
const DESTRUCTIVE: &str = "disable logout migrate rekey remove revoke rm uninstall";

/// On `Err`, the help or the mistake has been printed.
pub fn parse() -> Result<Cli, Exit> {
    let matches = Cli::stdio_parser().try_get_matches();
    matches
        .or_else(|_| with_short_help(Cli::parser()).try_get_matches())
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .map_err(|error| report(&error))
}

/// Leaves the operator's options out of each command's help. `serve` and the top level keep them.
fn with_short_help(mut root: Command) -> Command {
    fn shorten(command: Command) -> Command {
        command
            .mut_subcommands(shorten)
            .mut_args(|arg| match arg.get_help_heading() {
                Some(OPERATOR_HEADING) => arg.hide(true),
                _ if arg.is_global_set() => {
                    arg.help_heading("Global options (more in `mcpkeep --help`)")
                }
                _ => arg,
            })
    }
    // This copies the global options into each command.
    root.build();
    root.mut_subcommands(|command| match command.get_name() {
        "serve" => command,
        _ => shorten(command),
    })
}

fn report(error: &clap::Error) -> Exit {
    let wants_json = own_words().any(|word| word == "--json");
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Done;
    }
    let output = Output::new(wants_json, TerminalReader::default());
    if std::env::args_os().len() == 1 {
        output.note(Cli::command().render_help().to_string().trim_end());
        return Exit::BadInput;
    }
    output.fail(&reword(error))
}

/// The arguments before `--`.
fn own_words() -> impl Iterator<Item = std::ffi::OsString> {
    std::env::args_os().skip(1).take_while(|word| word != "--")
}

fn reword(error: &clap::Error) -> Error {
    let root = Cli::command();
    let verb = own_words().find_map(|word| Some(root.find_subcommand(word)?.get_name()));
    let help = verb.map_or(String::new(), |verb| format!("{verb} "));
    let help = format!("see `mcpkeep {help}--help`");
    let stray = error.get(ContextKind::InvalidArg);
    let stray = stray.map(ToString::to_string).unwrap_or_default();
    let verb = verb.filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let misplaced = verb.and_then(|verb| where_it_goes(&root, verb, &stray));
    match error.kind() {
        // It may be the value of a header or variable that was not quoted.
        ErrorKind::UnknownArgument if !stray.starts_with('-') => invalid(
            "there are too many arguments",
            misplaced.unwrap_or_else(|| format!("quote a value that has spaces; {help}")),
        ),
        ErrorKind::MissingSubcommand | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            invalid("no command was given", help)
        }
        _ => {
            let rendered = error.render().to_string();
            let headline = rendered.split("\n\n").next().unwrap_or_default();
            let message = text::excerpt(headline.trim_start_matches("error: "), 300);
            invalid(message, did_you_mean(error).or(misplaced).unwrap_or(help))
        }
    }
}

/// The likeliest of clap's guesses at a mistyped word, which it lists last.
fn did_you_mean(error: &clap::Error) -> Option<String> {
    use ContextKind::{SuggestedArg, SuggestedSubcommand, SuggestedValue};
    let mut kinds = [SuggestedSubcommand, SuggestedArg, SuggestedValue].into_iter();
    let guesses = kinds.find_map(|kind| error.get(kind))?.to_string();
    let near = guesses.rsplit(", ").next()?;
    let is_safe = !near.is_empty() && DESTRUCTIVE.split(' ').all(|name| name != near);
    is_safe.then(|| format!("did you mean `{near}`?"))
}

/// A hint for two common mistakes: a command without `--`, and an option of `add` given elsewhere.
fn where_it_goes(root: &Command, verb: &str, stray: &str) -> Option<String> {
    match verb {
        "add" => {
            let has_dashes = std::env::args_os().any(|word| word == "--");
            let has_url = own_words().any(|word| word.to_string_lossy().contains("://"));
            (!has_dashes && !has_url).then(|| {
                "a local server's command goes after `--`; see `mcpkeep add --help`".to_owned()
            })
        }
        // These commands' hints name options of `add`, which people then try on the same command.
        "login" | "reconnect" | "enable" | "doctor" => {
            let long = stray.strip_prefix("--")?;
            let mut options = root.find_subcommand("add")?.get_arguments();
            options.find(|option| option.get_long() == Some(long))?;
            Some(format!(
                "it is an option of `add`: repeat `mcpkeep add NAME URL` with {stray}"
            ))
        }
        _ => None,
    }
}
