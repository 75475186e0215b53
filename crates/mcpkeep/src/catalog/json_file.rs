//! JSON as people and their editors write it.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use jsonc_parser::ast::Value;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use mcpkeep_core::{Code, Error, Result, text};

const LARGEST_MIB: u64 = 16;

/// Reads a file of up to 16 MiB, and returns its content as strict JSON.
///
/// The file may be UTF-8 or UTF-16, with a byte order mark, comments, trailing commas, single
/// quotes and bare keys. A key that appears twice in one object is an error. Errors give the path,
/// line and column, and never a value.
pub(crate) fn read_json_file(path: &Path) -> Result<String> {
    let json = read(path).and_then(|bytes| plain_json(&decode(&bytes)?));
    json.map_err(|error| error.context(path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let largest = LARGEST_MIB << 20;
    File::open(path)
        .and_then(|file| file.take(largest + 1).read_to_end(&mut bytes))
        .map_err(|why| invalid(format!("cannot read it: {why}"), "check the path"))?;
    if bytes.len() as u64 > largest {
        let message = format!("it is larger than {LARGEST_MIB} MiB");
        return Err(invalid(message, "check that this is the right file"));
    }
    Ok(bytes)
}

/// JSON starts with an ASCII character, so a zero byte gives UTF-16 away even without a mark.
fn decode(bytes: &[u8]) -> Result<String> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => return Err(undecodable("")),
        [0xff, 0xfe, ..] | [_, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, ..] => u16::from_be_bytes,
        _ => {
            return match bytes.utf8_chunks().next() {
                Some(start) if !start.invalid().is_empty() => Err(undecodable(start.valid())),
                whole => Ok(whole.map_or("", |whole| whole.valid()).to_owned()),
            };
        }
    };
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
    let message = format!("{}: the text is not UTF-8 or UTF-16", place_after(before));
    invalid(message, "save the file as UTF-8")
}

pub(super) fn plain_json(text: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}');
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        // These would turn the Windows path `C:\servers` into `C:servers`.
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let at = error.range().start;
        match text.get(at..).is_some_and(|rest| rest.starts_with("```")) {
            true => malformed(text, at, "a Markdown code fence was pasted in"),
            false => malformed(text, at, &error.kind().to_string().to_lowercase()),
        }
    })?;
    let empty = || invalid("it is empty", "check that this is the right file");
    let mut json = String::new();
    write(&parsed.value.ok_or_else(empty)?, text, &mut json)?;
    Ok(json)
}

fn write(value: &Value<'_>, source: &str, json: &mut String) -> Result<()> {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match value {
        Value::NullKeyword(_) => json.push_str("null"),
        Value::BooleanLit(flag) => json.push_str(&flag.value.to_string()),
        Value::NumberLit(number) => json.push_str(number.value),
        Value::StringLit(string) => json.push_str(&quoted(&string.value)),
        Value::Array(array) => {
            json.push('[');
            for (index, element) in array.elements.iter().enumerate() {
                json.extend((index > 0).then_some(','));
                write(element, source, json)?;
            }
            json.push(']');
        }
        Value::Object(object) => {
            let mut names = HashSet::new();
            json.push('{');
            for member in &object.properties {
                let name = member.name.as_str();
                json.extend((!names.is_empty()).then_some(','));
                if !names.insert(name) {
                    let why = format!("the key `{}` appears twice", text::excerpt(name, 40));
                    return Err(malformed(source, member.range.start, &why));
                }
                json.extend([&quoted(name), ":"]);
                write(&member.value, source, json)?;
            }
            json.push('}');
        }
    }
    Ok(())
}

fn malformed(source: &str, at: usize, why: &str) -> Error {
    let place = place_after(&source[..source.floor_char_boundary(at)]);
    invalid(format!("{place}: {why}"), "correct the JSON there")
}

fn place_after(before: &str) -> String {
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    format!("line {line}, column {column}")
}

fn invalid(message: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::InvalidInput, message).with_hint(hint)
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    fn read_back(bytes: impl AsRef<[u8]>) -> Result<String> {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_json_file(file.path())
    }

    #[test]
    fn a_file_reads_the_same_in_each_encoding() {
        let plain = r#"{"a":"é😀"}"#;
        for text in [plain.to_owned(), format!("\u{feff}{plain}")] {
            let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
            let utf8 = text.clone().into_bytes();
            for bytes in [utf8, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                assert_eq!(read_back(bytes).unwrap(), plain);
            }
        }
    }

    #[test]
    fn comments_and_loose_punctuation_go_while_order_and_digits_stay() {
        let text =
            "// mine\r\n{z: 'a//b', /* c */ \"a\": [123456789012345678901234567890, null,],}";
        let plain = r#"{"z":"a//b","a":[123456789012345678901234567890,null]}"#;
        assert_eq!(read_back(text).unwrap(), plain);
    }

    #[test]
    fn a_broken_file_is_refused_with_the_place_and_without_its_values() {
        let deep = "[".repeat(100_000);
        let cases: [(&[u8], &str); 8] = [
            (
                b"```json\n{}\n```",
                "line 1, column 1: a Markdown code fence",
            ),
            (
                b"{\n \"a\": \"SECRET\"\n \"b\": 1}",
                "line 2, column 15: expected comma",
            ),
            (
                b"{\"a\": 1,\n \"a\": \"SECRET\"}",
                "line 2, column 2: the key `a` appears twice",
            ),
            (
                b"{\n\"a\": \"SECRET\xe9\"}",
                "line 2, column 13: the text is not UTF-8",
            ),
            (
                br#"{"a": "C:\SECRET"}"#,
                "line 1, column 10: invalid escape",
            ),
            (b"{\"a\": SECRET}", "line 1, column 7"),
            (b" // nothing\n", "it is empty"),
            (deep.as_bytes(), "nesting"),
        ];
        for (bytes, expected) in cases {
            let error = read_back(bytes).unwrap_err();
            assert_eq!(error.code(), Code::InvalidInput);
            assert!(error.message().contains(expected), "{expected}: {error}");
            assert!(!error.message().contains("SECRET"), "{error}");
        }
    }
}
