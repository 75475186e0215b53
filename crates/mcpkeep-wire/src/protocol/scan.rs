//! Finding the edges of values in JSON text.

use std::sync::Arc;

use wide::u8x32;

const BLOCK: usize = 32;

/// The index just past the string whose opening quote is at `start`, if it is a valid one.
#[inline]
pub(super) fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        let mut stops = stops_in(text.get(at..)?);
        let mut next_block = at + BLOCK;
        while stops != 0 {
            let offset = stops.trailing_zeros();
            let stop = at + offset as usize;
            match text.get(stop..)? {
                [b'"', ..] => return Some(stop + 1),
                [b'\\', escaped, ..] if IS_SHORT_ESCAPE[usize::from(*escaped)] => {}
                [b'\\', b'u', code @ ..] if code.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {}
                _ => return None,
            }
            stops &= !(0b11 << offset);
            next_block = next_block.max(stop + 2);
        }
        at = next_block;
    }
}

/// Whether a JSON string of this text would be more than the text between quotes. With no early
/// exit, the compiler looks at many bytes at once.
pub(super) fn needs_escape(text: &str) -> bool {
    let is_special = |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    text.bytes().fold(false, |any, byte| any | is_special(byte))
}

const IS_SHORT_ESCAPE: [bool; 256] = {
    let (mut table, mut escapes) = ([false; 256], br#""\/bfnrt"#.as_slice());
    while let [escape, rest @ ..] = escapes {
        (table[*escape as usize], escapes) = (true, rest);
    }
    table
};

/// A bit for each quote, backslash and control character in the first block. Positions past the end
/// of the text count as control characters.
#[inline]
fn stops_in(text: &[u8]) -> u32 {
    let block = u8x32::from_array(text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; BLOCK];
        padded[..text.len()].copy_from_slice(text);
        padded
    }));
    let is = |byte| block.simd_eq(u8x32::splat(byte));
    let is_control = block.min(u8x32::splat(0x1f)).simd_eq(block);
    (is(b'"') | is(b'\\') | is_control).to_bitmask()
}

/// The address and length of each long value in one buffer, noted while it was checked. Opening a
/// large message level by level then passes over its bulk without reading it again.
#[derive(Clone, Default)]
pub(super) struct SpanIndex(Option<Arc<Vec<(usize, usize)>>>);

impl SpanIndex {
    pub const NONE: Self = Self(None);
    pub const MIN_BYTES: usize = 2048;

    pub fn of(long_values: Vec<&[u8]>) -> Self {
        let place = |value: &[u8]| (value.as_ptr().addr(), value.len());
        let mut places: Vec<_> = long_values.into_iter().map(place).collect();
        places.sort_unstable();
        Self((!places.is_empty()).then(|| Arc::new(places)))
    }

    /// The index for a part of the same buffer. A short part needs none.
    pub fn within(&self, part: &str) -> Self {
        match part.len() >= Self::MIN_BYTES {
            true => self.clone(),
            false => Self::NONE,
        }
    }

    fn length_of(&self, value: &str) -> Option<usize> {
        let places = self.0.as_ref()?;
        let found = places.binary_search_by_key(&value.as_ptr().addr(), |(address, _)| *address);
        Some(places[found.ok()?].1)
    }
}

/// The length of the value that `text`, which is valid, starts with.
fn length_of_value(text: &[u8]) -> usize {
    if text.first() == Some(&b'"') {
        return string_end(text, 0).unwrap_or(text.len());
    }
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => {
                at = string_end(text, at).unwrap_or(text.len());
                continue;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            b'}' | b']' | b',' | b':' | b' ' | b'\t' | b'\n' | b'\r' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}

/// The elements of a valid array, or the keys and values of a valid object in turn.
pub(super) fn parts<'a>(container: &'a str, spans: &'a SpanIndex) -> impl Iterator<Item = &'a str> {
    let mut rest = container.get(1..).unwrap_or_default();
    std::iter::from_fn(move || {
        let is_between = |byte: &u8| matches!(byte, b',' | b':' | b' ' | b'\t' | b'\n' | b'\r');
        rest = &rest[rest.bytes().take_while(is_between).count()..];
        let length = spans.length_of(rest);
        let length = length.unwrap_or_else(|| length_of_value(rest.as_bytes()));
        let (part, after) = rest.split_at_checked(length)?;
        rest = after;
        (!part.is_empty()).then_some(part)
    })
}
