//! Oracles, and how plain bytes become their input.

use std::fs;
use std::path::Path;

use serde_json::Value;

/// The unit separator of ASCII.
const SEPARATOR: u8 = 0x1f;

/// Stands for a secret, which no message may show.
pub(crate) const CANARY: &str = "CANARY-7f3a";

/// The oracles of one fuzz target.
pub struct Target(pub &'static [Oracle]);

impl Target {
    /// The first byte chooses the oracle, which gets the rest.
    pub fn check(&self, bytes: &[u8]) {
        if let Some((choice, input)) = bytes.split_first() {
            self.0[usize::from(*choice) % self.0.len()].check(input);
        }
    }

    /// Writes each sample to a file, as [`Target::check`] takes it.
    pub fn seed(&self, corpus: &Path) {
        fs::create_dir_all(corpus).unwrap();
        for (choice, oracle) in (0u8..).zip(self.0) {
            for (number, sample) in oracle.samples().iter().enumerate() {
                let file = corpus.join(format!("{}-{number}", oracle.name));
                fs::write(file, [&[choice], &sample[..]].concat()).unwrap();
            }
        }
    }
}

/// One parser's rules.
pub struct Oracle {
    /// What it parses.
    pub name: &'static str,
    /// Gives `None` for an input that was refused or passed over before the last rule.
    pub(crate) rules: fn(Fields<'_>) -> Option<()>,
    /// Each is a list of fields.
    pub(crate) samples: &'static [&'static [&'static str]],
}

impl Oracle {
    /// Panics if a rule is broken, and says whether the input got as far as the last one.
    pub fn check(&self, input: &[u8]) -> bool {
        (self.rules)(Fields(input)).is_some()
    }

    /// Inputs to start from, and those that once broke a rule.
    pub fn samples(&self) -> Vec<Vec<u8>> {
        let separator = char::from(SEPARATOR).to_string();
        let join = |fields: &&[&str]| fields.join(&separator).into_bytes();
        self.samples.iter().map(join).collect()
    }
}

/// An input, taken apart at its separators. A field that is missing is empty.
pub(crate) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self) -> &'a [u8] {
        let end = memchr::memchr(SEPARATOR, self.0).unwrap_or(self.0.len());
        let field = &self.0[..end];
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        field
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()).ok()
    }

    /// Decimal, though any byte counts as some digit.
    pub fn number_below(&mut self, limit: usize) -> usize {
        let digits = self.bytes().iter().map(|byte| usize::from(byte & 0x0f));
        digits.fold(0, |number, digit| (number * 10 + digit) % limit)
    }

    pub fn rest(self) -> &'a [u8] {
        self.0
    }

    pub fn rest_as_text(self) -> Option<&'a str> {
        str::from_utf8(self.0).ok()
    }

    pub fn rest_as_texts(mut self) -> Option<Vec<&'a str>> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| self.text())).collect()
    }
}

/// What `serde_json` makes of the text, unless that has a key which it keeps for itself.
pub(crate) fn tree_of(text: &str) -> Option<Value> {
    let is_reserved = text.contains("serde_json");
    serde_json::from_str(text).ok().filter(|_| !is_reserved)
}

/// One line, with nothing that a terminal would act on.
#[track_caller]
pub(crate) fn assert_showable(text: &str) {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| c.is_control() || reorders(c);
    assert!(!text.contains(is_unsafe), "not safe to show: {text:?}");
}
