//! `mcpkeep man`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use mcpkeep::Result;
use serde_json::json;

use crate::commands::Cli;
use crate::context::Context;
use crate::error::invalid;
use crate::terminal::counted;

/// Write the manual pages: mcpkeep.1, and one for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder to write them in, which is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let (folder, mut files) = (args.folder.display(), Vec::new());
    std::fs::create_dir_all(&args.folder)
        .and_then(|()| write_pages(root, &args.folder, &mut files))
        .map_err(|why| {
            invalid(
                format!("cannot write in {folder}: {why}"),
                "name a folder that you may write to",
            )
        })?;
    let words = format!("Wrote {} in {folder}.", counted(files.len(), "page"));
    context.output.confirm(&json!({"files": files}), words);
    Ok(())
}

fn write_pages(command: Command, folder: &Path, files: &mut Vec<String>) -> io::Result<()> {
    let (is_root, mut page) = (files.is_empty(), Vec::new());
    // The global options appear only on the first page.
    let own = command.clone().mut_args(|argument| {
        let is_hidden = argument.is_hide_set() || argument.is_global_set() && !is_root;
        argument.hide(is_hidden)
    });
    let man = Man::new(own).source(concat!("mcpkeep ", env!("CARGO_PKG_VERSION")));
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    verbatim("SYNOPSIS", &usage(&command), &mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    let examples = command.get_after_help().unwrap_or_default().to_string();
    // The first line is the help's own heading.
    let (_, examples) = examples.split_once('\n').unwrap_or_default();
    let (examples, notes) = examples.split_once("\n\n").unwrap_or((examples, ""));
    verbatim("EXAMPLES", examples, &mut page)?;
    if !notes.is_empty() {
        let mut roff = Roff::new();
        roff.control("SH", ["NOTES"]).text([roman(notes)]);
        roff.to_writer(&mut page)?;
    }
    if !is_root {
        Roff::new()
            .control("SH", ["SEE ALSO"])
            .text([bold("mcpkeep"), roman("(1), for the global options")])
            .to_writer(&mut page)?;
    }
    std::fs::write(folder.join(man.get_filename()), in_ascii(&page))?;
    files.push(man.get_filename());
    (command.get_subcommands().cloned()).try_for_each(|inner| write_pages(inner, folder, files))
}

/// Not every `man` reads UTF-8.
fn in_ascii(page: &[u8]) -> String {
    let escaped = |c: char| match c.is_ascii() {
        true => c.to_string(),
        false => format!("\\[u{:04X}]", u32::from(c)),
    };
    String::from_utf8_lossy(page).chars().map(escaped).collect()
}

fn usage(command: &Command) -> String {
    let usage = command.clone().render_usage().to_string();
    usage.trim_start_matches("Usage:").to_owned()
}

fn verbatim(heading: &str, text: &str, page: &mut dyn Write) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", [heading]).control("nf", []);
    for line in text.lines() {
        roff.text([roman(line.trim_start())]);
    }
    roff.control("fi", []).to_writer(page)
}
