//! Reading a text file, and writing it again as it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{error_at, invalid};
use crate::Result;

/// A file in UTF-8, or in UTF-16 with a byte order mark. The default is an empty one in UTF-8.
#[derive(Clone, Default, derive_more::Debug)]
// The text is left out, since it may hold secrets.
#[debug("TextFile {{ .. }}")]
pub struct TextFile {
    text: String,
    /// What its byte order mark names, if it has one.
    marked_as: Option<&'static Encoding>,
    /// A program that does not know byte order marks may have added its own to one.
    further_marks: usize,
}

impl TextFile {
    /// The size of the largest file that is read.
    pub const MAX_BYTES: usize = 64 << 20;

    /// Reads a file of up to [`TextFile::MAX_BYTES`]. An error names the path.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_at_most(path, Self::MAX_BYTES)
    }

    pub(super) fn read_at_most(path: &Path, max_bytes: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(max_bytes as u64 + 1).read_to_end(&mut bytes));
        let file = match read {
            Err(why) => {
                Err(invalid(format!("cannot read it: {why}"), "check the path").with_source(why))
            }
            Ok(size) if size > max_bytes => Err(invalid(
                format!("it is larger than {} MiB", max_bytes >> 20),
                "check that this is the right file",
            )),
            Ok(_) => Self::decode(&bytes),
        };
        file.map_err(|error| error.context(path.display()))
    }

    /// Fails for bytes that are not text, which includes any NUL.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (text, _, is_malformed) = UTF_8.decode(bytes);
        if let Some(at) =
            text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER)
        {
            let why = "the text is not UTF-8, or UTF-16 with a byte order mark";
            return Err(error_at(&text, at, why).with_hint("save the file as UTF-8"));
        }
        Ok(Self {
            text: text.trim_start_matches('\u{feff}').to_owned(),
            further_marks: text.chars().take_while(|c| *c == '\u{feff}').count(),
            marked_as: Encoding::for_bom(bytes).map(|(encoding, _)| encoding),
        })
    }

    /// Its text, without a byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// `text` in this file's encoding, with its byte order mark.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let marked = "\u{feff}".repeat(1 + self.further_marks) + text;
        match self.marked_as {
            None => text.into(),
            Some(it) if it == UTF_16LE => {
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Some(it) if it == UTF_16BE => {
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            Some(_) => marked.into(),
        }
    }
}
