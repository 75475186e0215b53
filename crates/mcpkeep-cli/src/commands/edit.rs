//! `mcpkeep edit`

use std::io::Write;
use std::path::{Path, PathBuf};

use mcpkeep::{Agent, Code, Error, Result, ServerSet, ServerSpec, Status};
use mcpkeep_core::command_line;
use mcpkeep_core::config::read_json_file;
use tempfile::TempPath;

use super::show::current_spec;
use crate::context::Context;
use crate::error::invalid;
use crate::terminal::{Exit, connecting, input, status};

const DEFAULT_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

/// Change a server's spec in $VISUAL or $EDITOR
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpkeep edit files\n  mcpkeep edit files --from kept.json")]
pub struct Args {
    /// The server's name
    name: String,
    /// Begin with this file, such as an edit that could not be stored
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub async fn run(Args { name, from }: Args, context: &Context) -> Result<Exit> {
    let (agent, output) = (context.agent().await?, &context.output);
    let old = current_spec(&agent, &name).await?;
    let start = match &from {
        Some(path) => std::fs::read(path).map_err(|why| {
            invalid(
                format!("cannot read {}: {why}", path.display()),
                "check the path",
            )
        })?,
        None => format!("{:#}\n", serde_json::json!(old)).into_bytes(),
    };
    let mut draft = private_file(&start).map_err(|why| {
        invalid(
            format!("cannot write a file to edit: {why}"),
            "check TMPDIR",
        )
    })?;
    let error = loop {
        let edited = async {
            open_editor(&draft).await?;
            store(context, &agent, &name, &old, &draft).await
        };
        match edited.await {
            Ok(status) => {
                status::show(output, status);
                return Ok(Exit::Done);
            }
            Err(error) if output.is_json() || !input::is_interactive() => break error,
            Err(error) => {
                output.warn_of(&error);
                if !input::confirm("Edit it again?").await {
                    break Error::new(error.code(), "nothing was changed");
                }
            }
        }
    };
    if std::fs::read(&draft).is_ok_and(|now| now == start) {
        return Ok(output.refuse(&error));
    }
    draft.disable_cleanup(true);
    let path = draft.display();
    let again = output.suggest(&format!("edit {name} --from {path}"));
    Ok(output.refuse(&error.with_hint(format!("the server is as it was, and your edit is kept, secrets included: go on with {again}, and then delete that file"))))
}

fn private_file(content: &[u8]) -> std::io::Result<TempPath> {
    let mut file = tempfile::Builder::new()
        .prefix("mcpkeep-")
        .suffix(".json")
        .tempfile()?;
    file.write_all(content)?;
    Ok(file.into_temp_path())
}

/// A person decides how long this takes, so it has no deadline.
async fn open_editor(file: &Path) -> Result<()> {
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    let editor = named
        .into_iter()
        .find(|editor| !editor.trim().is_empty())
        .unwrap_or(DEFAULT_EDITOR.into());
    let words = match Path::new(&editor).is_file() {
        true => vec![editor.clone()],
        false => command_line::split(&editor).unwrap_or_default(),
    };
    let failed = |why: String| {
        invalid(
            format!("the editor `{editor}` {why}"),
            "set VISUAL or EDITOR to an editor that waits until the file is closed",
        )
    };
    let (program, args) = words
        .split_first()
        .ok_or_else(|| failed("has a quote that is not closed".into()))?;
    match tokio::process::Command::new(program)
        .args(args)
        .arg(file)
        .status()
        .await
    {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(failed(format!("ended with {status}"))),
        Err(why) => Err(failed(format!("cannot be started: {why}"))),
    }
}

async fn store(
    context: &Context,
    agent: &Agent,
    name: &str,
    old: &ServerSpec,
    draft: &Path,
) -> Result<Status> {
    let mut new = ServerSet::spec_from_json(&read_json_file(draft)?)?;
    // A spec that came through the API stays untrusted, or its `${…}` would be expanded.
    (new.trusted, new.by_local_user) = (old.trusted, old.by_local_user);
    if new == *old {
        context.output.remark("Nothing was changed.");
        return agent.status(name).await;
    }
    if current_spec(agent, name).await? != *old {
        return Err(invalid(
            format!("{name} was changed while you edited it"),
            "look at it again",
        ));
    }
    match connecting(agent, name, agent.add(name, new.clone())).await {
        Err(error) if error.code() == Code::ServerExists => {}
        added => return added,
    }
    let dropped = agent.preview_replace(name, new.clone()).await?;
    if !dropped.is_empty() {
        context
            .output
            .note(format!("This edit drops {}.", dropped.join(" and ")));
        if input::is_interactive() && !input::confirm("Store it?").await {
            return Err(invalid("the edit was not stored", "change it"));
        }
    }
    connecting(agent, name, agent.replace(name, new)).await
}
