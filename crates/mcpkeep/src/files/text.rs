//! The encodings of a text file.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use mcpkeep_core::{Error, Result};

use super::{fault_at, invalid};

const MARK: char = '\u{feff}';

#[derive(Debug, Clone, Copy, Default)]
enum Encoding {
    #[default]
    Utf8,
    Utf16Le,
    Utf16Be,
}

/// A file in UTF-8 or UTF-16, which can be written again as it was saved. The default is an empty
/// one in UTF-8.
#[derive(Clone, Default)]
pub struct TextFile {
    text: String,
    encoding: Encoding,
    marks: usize,
}

impl TextFile {
    /// The size of the largest file that is read.
    pub const MAX_BYTES: usize = 64 << 20;

    /// Reads a file of up to [`TextFile::MAX_BYTES`]. An error names the path.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_at_most(path, Self::MAX_BYTES)
    }

    pub(super) fn read_at_most(path: &Path, most_bytes: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(most_bytes as u64 + 1).read_to_end(&mut bytes));
        let file = match read {
            Err(why) => Err(invalid(format!("cannot read it: {why}"), "check the path")),
            Ok(size) if size > most_bytes => Err(invalid(
                format!("it is larger than {} MiB", most_bytes >> 20),
                "check that this is the right file",
            )),
            Ok(_) => Self::decode(&bytes),
        };
        file.map_err(|error| error.context(path.display()))
    }

    /// Configuration starts with an ASCII character, so a zero byte gives UTF-16 away even without
    /// a byte order mark.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (encoding, mut text) = match bytes {
            [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => return Err(undecodable("")),
            [0xff, 0xfe, ..] | [_, 0, ..] => (Encoding::Utf16Le, wide(bytes, u16::from_le_bytes)?),
            [0xfe, 0xff, ..] | [0, ..] => (Encoding::Utf16Be, wide(bytes, u16::from_be_bytes)?),
            _ => match bytes.utf8_chunks().next() {
                Some(start) if !start.invalid().is_empty() => {
                    return Err(undecodable(start.valid()));
                }
                whole => (Encoding::Utf8, whole.map_or("", |w| w.valid()).to_owned()),
            },
        };
        let marks = text.chars().take_while(|c| *c == MARK).count();
        text.drain(..marks * MARK.len_utf8());
        Ok(Self {
            text,
            encoding,
            marks,
        })
    }

    /// Its text, without a byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// `text` in this file's encoding, with its byte order mark.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let text = MARK.to_string().repeat(self.marks) + text;
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// The text may hold secrets.
impl fmt::Debug for TextFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextFile")
            .field("encoding", &self.encoding)
            .finish_non_exhaustive()
    }
}

fn wide(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| undecodable(&text))?);
    }
    match odd_byte {
        [] => Ok(text),
        _ => Err(undecodable(&text)),
    }
}

fn undecodable(before: &str) -> Error {
    fault_at(before, before.len(), "the text is not UTF-8 or UTF-16")
        .with_hint("save the file as UTF-8")
}
