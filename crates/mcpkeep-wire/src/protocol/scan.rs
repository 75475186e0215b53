//! Finding the edges of values in text that is already known to be JSON.

use memchr::memchr2;

/// The index just past the string whose opening quote is at `start`.
fn string_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = text.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        at += found;
        if text[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    text.len()
}

/// The length of the value that `text` starts with, and how many levels it nests.
pub(super) fn measure(text: &str) -> (usize, usize) {
    let text = text.as_bytes();
    let (mut at, mut depth, mut deepest) = (0, 0, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => {
                at = string_end(text, at);
                continue;
            }
            b'{' | b'[' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if depth > 0 => depth -= 1,
            b'}' | b']' | b',' | b':' | b' ' | b'\t' | b'\n' | b'\r' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    (at, deepest)
}

/// The most members that any one object in `text` has. It keeps a count for each level.
pub(super) fn widest_object(text: &str) -> usize {
    let text = text.as_bytes();
    let (mut at, mut members, mut outer, mut widest) = (0, 0, Vec::new(), 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => {
                at = string_end(text, at);
                continue;
            }
            b'{' => outer.push(std::mem::take(&mut members)),
            b':' => members += 1,
            b'}' => {
                widest = widest.max(members);
                members = outer.pop().unwrap_or_default();
            }
            _ => {}
        }
        at += 1;
    }
    widest
}

/// The elements of an array, or the keys and values of an object in turn.
pub(super) fn parts(container: &str) -> impl Iterator<Item = &str> {
    let mut rest = container.get(1..).unwrap_or_default();
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([',', ':', ' ', '\t', '\n', '\r']);
        let (part, after) = rest.split_at_checked(measure(rest).0)?;
        rest = after;
        (!part.is_empty()).then_some(part)
    })
}
