//! The servers or tools that could come next on a command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Command};
use mcpkeep::{Availability, Result};
use tokio::time::timeout;

use crate::commands::Cli;
use crate::context::Context;
use crate::hosts::places::Folders;

/// Added to the line, to find which argument is being typed.
const CURSOR: char = '\u{fdd0}';
/// The shell accepts no input while it waits for names.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Empty if something else belongs at the end of `line`. It never makes a store, nor connects.
pub async fn names_for(line: &str, context: &Context) -> Result<Vec<String>> {
    let Some(wanted) = Wanted::at_end_of(line) else {
        return Ok(Vec::new());
    };
    let mut names = timeout(LOOKUP_TIMEOUT, wanted.look_up(context))
        .await
        .unwrap_or(Ok(Vec::new()))?;
    // A server chooses its tools' names, and a shell would interpret special characters in them.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    names.retain(|name| name.starts_with(&wanted.start) && name.chars().all(is_plain));
    Ok(names)
}

struct Wanted {
    /// What has been typed of the name.
    start: String,
    /// The server whose tools are meant, if not the servers themselves.
    tools_of: Option<String>,
    arguments: ArgMatches,
}

impl Wanted {
    fn at_end_of(line: &str) -> Option<Self> {
        let words = shlex::split(&format!("{line}{CURSOR}"))?;
        let command = unfinished(Cli::parser());
        let (verb, arguments) = command
            .try_get_matches_from(words)
            .ok()?
            .remove_subcommand()?;
        let value = |id| arguments.try_get_one::<String>(id).ok().flatten();
        let typing = |id| Some(value(id)?.strip_suffix(CURSOR)?.to_owned());
        let (start, tools_of) = match (verb.as_str(), typing("tool")) {
            ("add", _) => return None,
            ("call", Some(start)) => (start, value("name").cloned()),
            _ => (typing("name").or_else(|| typing("only"))?, None),
        };
        Some(Self {
            start,
            tools_of,
            arguments,
        })
    }

    async fn look_up(&self, context: &Context) -> Result<Vec<String>> {
        let option = |id| self.arguments.get_one::<String>(id);
        let home = self.home()?;
        let may_open = match (option("database_url"), &context.options.database_url) {
            (None, _) => home.join("mcpkeep.db").is_file(),
            // Opening a mistyped URL would create a store, so only the exported one is opened.
            (typed, exported) => typed == exported.as_ref(),
        };
        let (true, Some(tenant), Some(agent)) = (may_open, option("tenant"), option("agent"))
        else {
            return Ok(Vec::new());
        };
        let mut builder = context.options.builder()?;
        if self.arguments.contains_id("home") {
            builder = builder.home(home);
        }
        let agent = context.open(builder).await?.tenant(tenant)?.agent(agent)?;
        Ok(match &self.tools_of {
            Some(server) => (agent.tool_states(server).await?.into_iter())
                .filter(|tool| tool.availability == Availability::Enabled)
                .map(|tool| tool.name)
                .collect(),
            None => (agent.statuses().await?.iter())
                .map(|status| status.name.as_str().to_owned())
                .collect(),
        })
    }

    fn home(&self) -> Result<PathBuf> {
        let Some(typed) = self.arguments.get_one::<PathBuf>("home") else {
            return Ok(Folders::find()?.default_store);
        };
        // The shell has not expanded the line yet.
        Ok(match (typed.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(users)) => users.join(rest),
            _ => typed.clone(),
        })
    }
}

fn unfinished(command: Command) -> Command {
    command
        .mut_subcommands(unfinished)
        .mut_args(|argument| argument.required(false))
}
