//! JSON as people and their editors write it: with comments, trailing commas, single quotes and
//! bare keys.

use std::collections::HashSet;
use std::path::Path;

use crate::{Error, Result, text};
use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::{TextFile, error_at, invalid};

const MAX_STRICT_BYTES: usize = 16 << 20;
/// Finding a line takes a pass over the text, so a file gets only so many.
const MAX_REPEATS: usize = 100;

/// A document that belongs to another program, and so may have faults in parts that do not matter.
#[non_exhaustive]
pub struct LooseJson {
    /// Each number is a string of its digits as they were written, and the last of repeated keys
    /// counts. `None` if there is nothing but comments and space.
    pub value: Option<serde_json::Value>,
    /// The keys that appear twice in one object.
    pub repeats: Vec<Repeat>,
}

/// A key that appears twice in one object.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Repeat {
    /// The keys that lead to it from the top, its own included.
    pub path: Vec<String>,
    /// Says where it is.
    pub error: Error,
}

impl LooseJson {
    /// Reads a document.
    pub fn parse(text: &str) -> Result<Self> {
        let mut loose = Self {
            value: None,
            repeats: Vec::new(),
        };
        if let Some(value) = parse(text)? {
            loose.value = Some(loose.convert(&value, text, &mut Vec::new())?);
        }
        Ok(loose)
    }

    fn convert<'a>(
        &mut self,
        value: &'a Value<'_>,
        source: &str,
        path: &mut Vec<&'a str>,
    ) -> Result<serde_json::Value> {
        Ok(match value {
            Value::NullKeyword(_) => serde_json::Value::Null,
            Value::BooleanLit(flag) => flag.value.into(),
            Value::NumberLit(number) => number.value.into(),
            Value::StringLit(string) => string.value.as_ref().into(),
            Value::Array(array) => {
                let elements = array.elements.iter();
                let converted = elements.map(|element| self.convert(element, source, path));
                converted.collect::<Result<Vec<_>>>()?.into()
            }
            Value::Object(object) => {
                let mut members = serde_json::Map::new();
                for member in &object.properties {
                    let name = member.name.as_str();
                    path.push(name);
                    let value = self.convert(&member.value, source, path)?;
                    if members.insert(name.to_owned(), value).is_some() {
                        let error = repeated(source, member);
                        if self.repeats.len() == MAX_REPEATS {
                            return Err(error);
                        }
                        let path = path.iter().map(|key| (*key).to_owned()).collect();
                        self.repeats.push(Repeat { path, error });
                    }
                    path.pop();
                }
                members.into()
            }
        })
    }
}

/// Reads a file of up to 16 MiB as [`plain_json`] does. An error names the path.
pub fn read_json_file(path: &Path) -> Result<String> {
    let file = TextFile::read_at_most(path, MAX_STRICT_BYTES)?;
    plain_json(file.text()).map_err(|error| error.context(path.display()))
}

/// The text as strict JSON. A key that appears twice in one object is an error.
pub fn plain_json(text: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}');
    let empty = || invalid("it is empty", "check that this is the right file");
    let mut json = String::new();
    write(&parse(text)?.ok_or_else(empty)?, text, &mut json)?;
    Ok(json)
}

fn parse(text: &str) -> Result<Option<Value<'_>>> {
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
    Ok(parsed.value)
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
                    return Err(repeated(source, member));
                }
                json.extend([&quoted(name), ":"]);
                write(&member.value, source, json)?;
            }
            json.push('}');
        }
    }
    Ok(())
}

fn repeated(source: &str, member: &ObjectProp<'_>) -> Error {
    let name = text::excerpt(member.name.as_str(), 40);
    let why = format!("the key `{name}` appears twice");
    malformed(source, member.range.start, &why)
}

fn malformed(source: &str, at: usize, why: &str) -> Error {
    error_at(source, at, why).with_hint("correct the JSON there")
}

#[cfg(test)]
mod tests {
    use crate::Code;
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
        let marked = format!("\u{feff}{plain}");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
        let (little, big) = (utf16(u16::to_le_bytes), utf16(u16::to_be_bytes));
        for bytes in [plain.into(), marked.clone().into_bytes(), little, big] {
            let file = TextFile::decode(&bytes).unwrap();
            assert_eq!(file.encode(file.text()), bytes);
            assert_eq!(read_back(bytes).unwrap(), plain);
        }
    }

    #[test]
    fn utf16_without_a_byte_order_mark_is_refused_by_name() {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let file: Vec<u8> = r#"{"a":"é"}"#.encode_utf16().flat_map(bytes).collect();
            let error = read_back(file).unwrap_err();
            assert!(error.message().contains("UTF-8"), "{error}");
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
