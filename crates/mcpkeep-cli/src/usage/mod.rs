//! Reading the command line, and saying what is wrong with it.

#[cfg(test)]
mod snapshot;
#[cfg(test)]
mod tests;

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory, FromArgMatches, Parser};
use mcpkeep::{Code, Error, text};

use crate::exit::Exit;
use crate::options::Options;
use crate::output::Output;

/// Keeps an AI agent's MCP servers connected
#[derive(Parser)]
#[command(
    name = "mcpkeep",
    bin_name = "mcpkeep",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  mcpkeep add linear https://mcp.linear.app/mcp
  mcpkeep list
  mcpkeep call linear list_issues limit=3

Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 sign-in needed, 4 server unavailable"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: crate::commands::Command,
    #[command(flatten)]
    pub options: Options,
}

/// On `Err`, the help or the mistake has been printed.
pub fn parse() -> Result<Cli, Exit> {
    let command = without_empty_variables(Cli::command());
    let matches = command.try_get_matches();
    matches
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .map_err(|error| report(&error))
}

pub fn without_empty_variables(command: Command) -> Command {
    command
        .mut_subcommands(without_empty_variables)
        .mut_args(|arg| match arg.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => arg.env(None),
            _ => arg,
        })
}

fn report(error: &clap::Error) -> Exit {
    let wants_json = own_words().any(|word| word == "--json");
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Done;
    }
    let output = Output::new(wants_json);
    if std::env::args_os().len() == 1 {
        output.note(Cli::command().render_help().to_string().trim_end());
        return Exit::BadInput;
    }
    output.fail(&reword(error))
}

/// The arguments that are not a local server's.
fn own_words() -> impl Iterator<Item = std::ffi::OsString> {
    std::env::args_os().skip(1).take_while(|word| word != "--")
}

fn reword(error: &clap::Error) -> Error {
    let context = |kind| {
        error
            .get(kind)
            .map(ToString::to_string)
            .filter(|text| !text.is_empty())
    };
    let root = Cli::command();
    let verb = own_words().find_map(|word| Some(root.find_subcommand(word)?.get_name()));
    let help = format!(
        "see `mcpkeep {}--help`",
        verb.map(|verb| format!("{verb} ")).unwrap_or_default()
    );
    let stray = context(ContextKind::InvalidArg).unwrap_or_default();
    let is_unknown = error.kind() == ErrorKind::UnknownArgument;
    let misplaced = verb
        .filter(|_| is_unknown)
        .and_then(|verb| where_it_goes(&root, verb, &stray));
    let (message, hint) = match error.kind() {
        // It may be the value of a header or variable that was not quoted.
        ErrorKind::UnknownArgument if !stray.starts_with('-') => (
            "there are too many arguments".to_owned(),
            misplaced.unwrap_or_else(|| format!("quote a value that has spaces; {help}")),
        ),
        ErrorKind::MissingSubcommand | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            ("no command was given".to_owned(), help)
        }
        _ => {
            let rendered = error.render().to_string();
            let headline = rendered.split("\n\n").next().unwrap_or_default();
            let near = [
                ContextKind::SuggestedSubcommand,
                ContextKind::SuggestedArg,
                ContextKind::SuggestedValue,
            ];
            let near = near.into_iter().find_map(context);
            // The likeliest comes last.
            let near = near.as_deref().and_then(|near| near.rsplit(", ").next());
            (
                text::excerpt(headline.trim_start_matches("error: "), 300),
                near.map(|near| format!("did you mean `{near}`?"))
                    .or(misplaced)
                    .unwrap_or(help),
            )
        }
    };
    Error::new(Code::InvalidInput, message).with_hint(hint)
}

/// The right place for a word that `verb` does not take, if it is one of two common slips.
fn where_it_goes(root: &Command, verb: &str, stray: &str) -> Option<String> {
    match verb {
        "add" => {
            let has_dashes = std::env::args_os().any(|word| word == "--");
            let has_url = own_words().any(|word| word.to_string_lossy().contains("://"));
            (!has_dashes && !has_url).then(|| {
                "a local server's command goes after `--`; see `mcpkeep add --help`".to_owned()
            })
        }
        // The errors of these name the settings that would help.
        "login" | "reconnect" | "enable" | "doctor" => {
            let long = stray.strip_prefix("--")?;
            let mut options = root.find_subcommand("add")?.get_arguments();
            options
                .any(|option| option.get_long() == Some(long))
                .then(|| {
                    format!("it is an option of `add`: repeat `mcpkeep add NAME URL` with {stray}")
                })
        }
        _ => None,
    }
}
