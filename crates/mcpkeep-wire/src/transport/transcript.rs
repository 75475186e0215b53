//! A child's stderr and stray stdout, kept to explain why it failed.

use mcpkeep_core::{Error, Secret, sensitive, text};
use parking_lot::Mutex;

use crate::Launch;

const KEPT_BYTES: usize = 8 * 1024;
const SHOWN_STDERR_CHARS: usize = 1500;
const SHOWN_STDOUT_CHARS: usize = 400;
const SHOWN_LINE_CHARS: usize = 120;

#[derive(Default)]
pub(crate) struct Transcript {
    secrets: Vec<Secret>,
    stderr: Mutex<Tail>,
    stdout: Mutex<Tail>,
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    was_cut: bool,
}

impl Transcript {
    pub fn of(launch: &Launch) -> Self {
        let whole_and_lines = |value: &Secret| {
            let lines = value.expose().lines().map(Secret::from);
            lines.chain([value.clone()]).collect::<Vec<_>>()
        };
        let variables = launch.env.values().flat_map(whole_and_lines);
        let arguments = sensitive::in_arguments(&launch.args);
        Self {
            secrets: variables
                .chain(arguments.into_iter().map(Secret::from))
                .collect(),
            ..Self::default()
        }
    }

    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// Clears the output, before another process is started.
    pub fn clear(&self) {
        *self.stderr.lock() = Tail::default();
        *self.stdout.lock() = Tail::default();
    }

    pub fn record_stderr(&self, bytes: &[u8]) {
        self.record(&self.stderr, bytes);
    }

    pub fn record_stdout(&self, line: &[u8]) {
        self.record(&self.stdout, line);
    }

    fn longest_secret(&self) -> usize {
        let lengths = self.secrets.iter().map(|secret| secret.expose().len());
        lengths.max().unwrap_or(0)
    }

    fn record(&self, tail: &Mutex<Tail>, bytes: &[u8]) {
        let kept = KEPT_BYTES + self.longest_secret();
        let mut tail = tail.lock();
        let skipped = bytes.len().saturating_sub(kept);
        tail.bytes.extend_from_slice(&bytes[skipped..]);
        let excess = tail.bytes.len().saturating_sub(kept);
        tail.bytes.drain(..excess);
        tail.was_cut |= skipped + excess > 0;
    }

    fn redacted(&self, tail: &Mutex<Tail>) -> String {
        let tail = tail.lock();
        let secrets = self.secrets.iter().map(Secret::expose);
        let mut words = text::redact(&String::from_utf8_lossy(&tail.bytes), secrets);
        if tail.was_cut {
            // The cut may have gone through a secret.
            words.drain(..words.ceil_char_boundary(self.longest_secret()));
        }
        words
    }

    /// The last whole line of stderr. One still being written may end in half a secret.
    pub fn latest_line(&self) -> Option<String> {
        let words = self.redacted(&self.stderr);
        let mut lines = words.rsplit(['\n', '\r']).skip(1);
        let line = lines.find(|line| !line.trim().is_empty())?;
        Some(text::excerpt(line, SHOWN_LINE_CHARS))
    }

    /// Appends the end of the child's output to the error's message.
    pub fn explain(&self, error: Error) -> Error {
        let mut message = error.message().to_owned();
        for (name, tail, shown) in [
            ("stderr", &self.stderr, SHOWN_STDERR_CHARS),
            ("stdout, not JSON-RPC", &self.stdout, SHOWN_STDOUT_CHARS),
        ] {
            let words = text::excerpt(&self.redacted(tail), usize::MAX);
            match words.char_indices().nth_back(shown) {
                Some((start, _)) => message.extend(["; ", name, ": …", &words[start..]]),
                None if words.is_empty() => {}
                None => message.extend(["; ", name, ": ", &words]),
            }
        }
        Error::new(error.code(), message)
    }
}
