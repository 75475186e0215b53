//! Printing: data on stdout, and everything else on stderr.
//!
//! Methods that take words for a person make them safe for a terminal, except [`Output::data`],
//! whose text may already be styled.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use console::Style;
use mcpkeep::hint::Worded;
use mcpkeep::text::printable;
use mcpkeep::{Error, Json};
use serde::Serialize;
use tracing::Level;

use super::logging::as_json;
use super::{Exit, Signal, TerminalReader, indented};

/// The two output streams. Clones share what has been printed.
#[derive(Clone)]
pub struct Output {
    json: bool,
    pub reader: TerminalReader,
    printed: Arc<AtomicBool>,
    closed: Arc<AtomicBool>,
    lost: Arc<AtomicBool>,
}

impl Output {
    pub fn new(json: bool, reader: TerminalReader) -> Self {
        Self {
            json,
            reader,
            printed: Arc::default(),
            closed: Arc::default(),
            lost: Arc::default(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// A command to suggest, in backticks, with the options that select this tenant's agent.
    pub fn suggest(&self, words: &str) -> String {
        self.reader.command(words)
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
                labelled(Level::ERROR, format!("cannot write the output: {error}"));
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
        self.remark(words);
    }

    /// Prints `items`: as `{key: items}` under `--json`, and otherwise as `text`, or `if_empty`.
    pub fn list<T: Serialize>(
        &self,
        key: &str,
        items: &[T],
        if_empty: &str,
        text: impl FnOnce(&[T]) -> String,
    ) {
        let document = BTreeMap::from([(key, items)]);
        match items {
            [] => self.confirm(&document, if_empty),
            _ => self.data(&document, || text(items)),
        }
    }

    /// A line on stderr, unless under `--json`.
    pub fn remark(&self, words: impl Display) {
        if !self.json {
            self.note(words);
        }
    }

    /// A line on stderr.
    pub fn note(&self, words: impl Display) {
        aside(printable(&words.to_string()));
    }

    pub fn warn(&self, words: impl Display) {
        labelled(Level::WARN, words);
    }

    /// Prints an error that does not end the command.
    pub fn warn_of(&self, error: &Error) {
        explain(Level::WARN, &error.clone().worded(&self.reader));
    }

    /// Prints the error that ends the command.
    pub fn fail(&self, error: &Error) -> Exit {
        let error = &error.clone().worded(&self.reader);
        if self.json && !self.printed.load(Relaxed) {
            self.data(&BTreeMap::from([("error", error)]), String::new);
        } else {
            explain(Level::ERROR, error);
        }
        error.code().into()
    }

    /// As [`Output::fail`], for a spec that was refused. That is bad input, never an outage.
    pub fn refuse(&self, error: &Error) -> Exit {
        match self.fail(error) {
            Exit::Unavailable => Exit::BadInput,
            exit => exit,
        }
    }

    /// Reports what a signal interrupted.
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

fn explain(level: Level, error: &Error) {
    labelled(level, error);
    if let Some(url) = error.auth_url() {
        aside(format!("\n  {}\n", printable(url)));
    }
    if let Some(hint) = error.hint() {
        labelled(Level::INFO, hint);
    }
}

fn labelled(level: Level, words: impl Display) {
    let (label, colour) = match level {
        Level::ERROR => ("error", Style::new().red()),
        Level::WARN => ("warning", Style::new().yellow()),
        _ => ("hint", Style::new().cyan()),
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
