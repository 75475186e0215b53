//! Checking text against JSON's grammar and our limits, in one pass.

use super::Json;
use super::scan::{SpanIndex, string_end};

/// Values deeper than this are not indexed, since relaying a message never opens them.
const MAX_INDEXED_DEPTH: usize = 4;

pub(super) enum Violation {
    Syntax,
    TooDeep,
    TooWide,
}

/// `text` has no white space around it, and lies `depth` levels deep in its message.
pub(super) fn validate(text: &str, depth: usize) -> Result<SpanIndex, Violation> {
    let mut reader = Reader {
        text: text.as_bytes(),
        at: 0,
        long_values: Vec::new(),
    };
    reader.value(depth)?;
    match reader.at == text.len() {
        true => Ok(SpanIndex::of(reader.long_values)),
        false => Err(Violation::Syntax),
    }
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    long_values: Vec<&'a [u8]>,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<(), Violation> {
        let start = self.at;
        match self.text.get(start) {
            Some(b'"') => self.string()?,
            Some(b'{' | b'[') if depth == Json::MAX_DEPTH => return Err(Violation::TooDeep),
            Some(b'{') => self.container(b'}', depth)?,
            Some(b'[') => self.container(b']', depth)?,
            Some(b't') => self.word("true")?,
            Some(b'f') => self.word("false")?,
            Some(b'n') => self.word("null")?,
            _ => self.number()?,
        }
        if self.at - start >= SpanIndex::MIN_BYTES && depth <= MAX_INDEXED_DEPTH {
            self.long_values.push(&self.text[start..self.at]);
        }
        Ok(())
    }

    fn container(&mut self, close: u8, depth: usize) -> Result<(), Violation> {
        self.at += 1;
        if self.mark(close) {
            return Ok(());
        }
        let mut members = 0;
        loop {
            if close == b'}' {
                members += 1;
                if members > Json::MAX_MEMBERS {
                    return Err(Violation::TooWide);
                }
                self.skip_space();
                self.string()?;
                require(self.mark(b':'))?;
            }
            self.skip_space();
            self.value(depth + 1)?;
            if !self.mark(b',') {
                return require(self.mark(close));
            }
        }
    }

    fn string(&mut self) -> Result<(), Violation> {
        require(self.text.get(self.at) == Some(&b'"'))?;
        self.at = string_end(self.text, self.at).ok_or(Violation::Syntax)?;
        Ok(())
    }

    fn word(&mut self, word: &str) -> Result<(), Violation> {
        require(self.text[self.at..].starts_with(word.as_bytes()))?;
        self.at += word.len();
        Ok(())
    }

    fn number(&mut self) -> Result<(), Violation> {
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Violation> {
        let start = self.at;
        while self.text.get(self.at).is_some_and(u8::is_ascii_digit) {
            self.at += 1;
        }
        require(self.at > start)
    }

    /// Takes this punctuation if it is next, after any white space.
    fn mark(&mut self, mark: u8) -> bool {
        self.skip_space();
        self.take(&[mark])
    }

    fn skip_space(&mut self) {
        while self.take(b" \t\n\r") {}
    }

    #[inline]
    fn take<const N: usize>(&mut self, any_of: &[u8; N]) -> bool {
        let next = self.text.get(self.at);
        let is_there = next.is_some_and(|next| any_of.iter().any(|one| one == next));
        self.at += usize::from(is_there);
        is_there
    }
}

fn require(holds: bool) -> Result<(), Violation> {
    holds.then_some(()).ok_or(Violation::Syntax)
}
