//! Hiding known secrets in a text, however the server that echoed them has encoded them.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use memchr::memmem;

use crate::sensitive::MIN_SECRET_BYTES;

const REDACTED: &str = "[redacted]";
/// Enough for a URL inside a URL, or JSON inside JSON.
const MAX_ESCAPE_DEPTH: usize = 2;
const MAX_ENTITY_BYTES: usize = 8;

/// Reads the escape that a text begins with: the byte that it stands for, and its own length.
type Unescape = fn(&[u8]) -> Option<(u8, usize)>;

const ESCAPES: [(u8, Unescape); 3] = [(b'%', percent), (b'\\', backslash), (b'&', entity)];

/// Hides every secret that a server echoed: as it is, in Base64 or hexadecimal, or escaped for a
/// URL, JSON or HTML. Do this before cutting the text short, which could leave half of one.
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut wanted: Vec<_> = secrets.into_iter().flat_map(spellings).collect();
    wanted.sort_unstable();
    wanted.dedup();
    // All are found before any is replaced, since one secret may overlap another.
    let (mut shown, mut done) = (String::new(), 0);
    for place in find(text.as_bytes(), &wanted, MAX_ESCAPE_DEPTH) {
        shown.extend([
            &text[done..text.floor_char_boundary(place.start).max(done)],
            REDACTED,
        ]);
        done = text.ceil_char_boundary(place.end);
    }
    shown + &text[done..]
}

/// The encodings of a secret to search for, apart from escapes. A short value has none.
pub fn spellings(secret: &str) -> Vec<String> {
    if secret.len() < MIN_SECRET_BYTES {
        return Vec::new();
    }
    let in_ascii_json = secret.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    let mut all = vec![
        secret.to_owned(),
        secret.replace(' ', "+"),
        in_ascii_json.collect(),
        hex::encode(secret),
        hex::encode_upper(secret),
    ];
    // Base64 takes three bytes at a time, so inside a longer text such as `user:secret` the secret
    // has one of three forms. The characters at its ends also depend on its neighbours.
    for offset in 0..3_usize {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            let encoded = engine.encode(&shifted);
            let start = (offset * 8).div_ceil(6);
            all.push(encoded[start..shifted.len() * 8 / 6].to_owned());
            all.push(encoded[start..].to_owned());
        }
    }
    all
}

/// Where any of `wanted` is, in order and without overlaps.
fn find(text: &[u8], wanted: &[String], depth: usize) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for needle in wanted {
        places.extend(memmem::find_iter(text, needle).map(|at| at..at + needle.len()));
    }
    for (mark, unescape) in ESCAPES {
        if depth == 0 || wanted.is_empty() || !text.contains(&mark) {
            continue;
        }
        let plain: Vec<_> = unescaped(text, unescape).map(|(_, byte)| byte).collect();
        if plain.len() == text.len() {
            continue;
        }
        let mut offsets = unescaped(text, unescape).enumerate().peekable();
        let mut in_text = |index: usize| {
            while offsets.next_if(|(passed, _)| *passed < index).is_some() {}
            offsets.peek().map_or(text.len(), |(_, (at, _))| *at)
        };
        let found = find(&plain, wanted, depth - 1).into_iter();
        places.extend(found.map(|place| in_text(place.start)..in_text(place.end)));
    }
    places.sort_unstable_by_key(|place| place.start);
    places.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    places
}

/// Each byte that the text stands for, with the offset at which it is written.
fn unescaped(text: &[u8], unescape: Unescape) -> impl Iterator<Item = (usize, u8)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, first) = (next, *text.get(next)?);
        let (byte, length) = unescape(&text[at..]).unwrap_or((first, 1));
        next += length;
        Some((at, byte))
    })
}

fn percent(text: &[u8]) -> Option<(u8, usize)> {
    Some((number(text.strip_prefix(b"%")?.get(..2)?, 16)?, 3))
}

fn backslash(text: &[u8]) -> Option<(u8, usize)> {
    match text.strip_prefix(b"\\")? {
        [b'u', rest @ ..] => Some((number(rest.get(..4)?, 16).filter(u8::is_ascii)?, 6)),
        [b'b', ..] => Some((0x08, 2)),
        [b'f', ..] => Some((0x0c, 2)),
        [b'n', ..] => Some((b'\n', 2)),
        [b'r', ..] => Some((b'\r', 2)),
        [b't', ..] => Some((b'\t', 2)),
        [byte @ (b'"' | b'\'' | b'/' | b'\\'), ..] => Some((*byte, 2)),
        _ => None,
    }
}

fn entity(text: &[u8]) -> Option<(u8, usize)> {
    let rest = text.strip_prefix(b"&")?;
    let mut start = rest.iter().take(MAX_ENTITY_BYTES);
    let name = &rest[..start.position(|&byte| byte == b';')?];
    let byte = match name {
        b"amp" => b'&',
        b"apos" => b'\'',
        b"gt" => b'>',
        b"lt" => b'<',
        b"quot" => b'"',
        [b'#', b'x' | b'X', digits @ ..] => number(digits, 16)?,
        [b'#', digits @ ..] => number(digits, 10)?,
        _ => return None,
    };
    Some((byte, name.len() + 2))
}

fn number(digits: &[u8], radix: u32) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    #[test]
    fn a_secret_inside_another_is_hidden_whole() {
        assert_eq!(
            redact("1 abcdefgh", ["abcdef", "abcdefgh", "1"]),
            "1 [redacted]"
        );
    }

    #[test]
    fn an_encoded_secret_is_hidden() {
        let secret = "p/ss &\"wörd";
        for encoded in [
            "p%2Fss%20%26%22w%C3%B6rd",
            "p%2fss+%26%22w%c3%b6rd",
            "p%252Fss%2520%2526%2522w%25C3%25B6rd",
            r#"p\/ss \u0026\"wörd"#,
            r#"p/ss &\"w\u00f6rd"#,
            r#"p/ss &\\\"wörd"#,
            "p&#x2F;ss &amp;&#34;wörd",
            &hex::encode(secret),
            &BASE64_STANDARD.encode(secret),
        ] {
            let shown = redact(&format!("100% é &lt; {encoded} \\n"), [secret]);
            assert_eq!(shown, "100% é &lt; [redacted] \\n", "{encoded}");
        }
    }

    #[test]
    fn a_secret_is_hidden_anywhere_in_base64() {
        for user in ["a:", "ab:", "abc:"] {
            let encoded = BASE64_STANDARD.encode(format!("{user}a-long-password;"));
            let left = redact(&encoded, ["a-long-password"]).replace(REDACTED, "");
            assert!(left.len() <= encoded.len() - 19, "{left}");
        }
    }
}
