//! Printing: data on stdout, and everything else on stderr.
//!
//! Methods that take words for a person make them safe for a terminal, except [`Output::data`],
//! whose text may already be styled.

pub mod difference;
pub mod result;
pub mod spinner;
pub mod status;
pub mod table;
pub mod tools;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use console::{Style, style};
use mcpkeep::text::printable;
use mcpkeep::{Error, Json};
use serde::Serialize;
use tracing::Level;

use crate::exit::Exit;
use crate::logging::as_json;
use crate::signals::Signal;

/// The two output streams. Clones share what has been printed.
#[derive(Clone)]
pub struct Output {
    json: bool,
    printed: Arc<AtomicBool>,
    closed: Arc<AtomicBool>,
    lost: Arc<AtomicBool>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            printed: Arc::default(),
            closed: Arc::default(),
            lost: Arc::default(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints the command's result: `document` under `--json`, and otherwise `text`, if not empty.
    pub fn data(&self, document: &impl Serialize, text: impl FnOnce() -> String) {
        let text = if self.json {
            Json::of(document).to_string()
        } else {
            text()
        };
        if text.is_empty() {
            return;
        }
        self.printed.store(true, Relaxed);
        let end = if text.ends_with('\n') { "" } else { "\n" };
        let mut stdout = io::stdout().lock();
        match write!(stdout, "{text}{end}").and_then(|()| stdout.flush()) {
            // A reader such as `head` has had all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.closed.store(true, Relaxed)
            }
            Err(error) => {
                self.lost.store(true, Relaxed);
                labelled(
                    "error",
                    Style::new().red(),
                    format!("cannot write the output: {error}"),
                );
            }
            Ok(()) => {}
        }
    }

    /// Whether more data would go nowhere.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed) || self.lost.load(Relaxed)
    }

    /// Confirms a change: with `document` under `--json`, and otherwise in a few words on stderr.
    pub fn confirm(&self, document: &impl Serialize, words: impl Display) {
        self.data(document, String::new);
        if !self.json {
            self.note(words);
        }
    }

    /// A line on stderr.
    pub fn note(&self, words: impl Display) {
        aside(printable(&words.to_string()));
    }

    pub fn warn(&self, words: impl Display) {
        labelled("warning", Style::new().yellow(), words);
    }

    /// A fault that does not end the command.
    pub fn warn_of(&self, error: &Error) {
        explain("warning", Style::new().yellow(), error);
    }

    /// Prints the error that ends the command.
    pub fn fail(&self, error: &Error) -> Exit {
        #[derive(Serialize)]
        struct Document<'a> {
            error: &'a Error,
        }
        if self.json && !self.printed.load(Relaxed) {
            self.data(&Document { error }, String::new);
        } else {
            explain("error", Style::new().red(), error);
        }
        error.code().into()
    }

    /// As [`Output::fail`], for a spec that was not stored: there is no server to be unavailable.
    pub fn refuse(&self, error: &Error) -> Exit {
        match self.fail(error) {
            Exit::Unavailable => Exit::BadInput,
            exit => exit,
        }
    }

    /// Says what a signal has cut short.
    pub fn stopped(&self, signal: Signal, consequence: &Error) -> Exit {
        if signal == Signal::Interrupt && console::user_attended_stderr() {
            // The terminal has echoed `^C`.
            to_stderr("");
        }
        self.fail(consequence);
        signal.into()
    }

    /// Output that could not be written is a failure, whatever the command did.
    pub fn finish(&self, exit: Exit) -> Exit {
        if exit == Exit::Done && self.lost.load(Relaxed) {
            Exit::Failed
        } else {
            exit
        }
    }
}

fn explain(label: &str, colour: Style, error: &Error) {
    labelled(label, colour, error);
    if let Some(url) = error.auth_url() {
        aside(format!("\n  {}\n", printable(url)));
    }
    if let Some(hint) = error.hint() {
        labelled("hint", Style::new().cyan(), hint);
    }
}

fn labelled(label: &str, colour: Style, words: impl Display) {
    let level = match label {
        "error" => Level::ERROR,
        "warning" => Level::WARN,
        _ => Level::INFO,
    };
    if let Some(line) = as_json(level, &words.to_string()) {
        return to_stderr(line);
    }
    let label = colour.bold().for_stderr().apply_to(format!("{label}:"));
    to_stderr(format!("{label} {}", indented(&words.to_string(), 2)));
}

fn aside(words: String) {
    to_stderr(as_json(Level::INFO, words.trim()).unwrap_or(words));
}

fn to_stderr(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Safe text whose later lines are set in, so that none can pass for a line of ours.
pub fn indented(text: &str, columns: usize) -> String {
    printable(text.trim_end()).replace('\n', &format!("\n{:columns$}", ""))
}

pub fn bold(text: impl Display) -> String {
    style(text).bold().to_string()
}

/// `1 tool`, `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
