//! A JSON value kept as the text that it arrived in.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use bytes::Bytes;
use bytestring::ByteString;
use mcpkeep_core::{Code, Error, Result, Secret, text};
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::scan::{self, SpanIndex};
use super::validate::{Violation, validate};

/// One valid JSON value, as text. Numbers, key order, escapes and unknown fields survive, because
/// nothing is decoded until someone asks. Clones and parts share one buffer.
///
/// Equality compares the text. Serde support needs `serde_json` on the other side, and does not
/// reach inside `#[serde(flatten)]`, untagged or internally tagged types when deserialising.
#[derive(Clone, derive_more::Debug, derive_more::Display)]
#[debug("{text}")]
#[display("{text}")]
pub struct Json {
    text: ByteString,
    spans: SpanIndex,
}

impl Json {
    /// How many levels of arrays and objects [`Json::parse`] accepts.
    pub const MAX_DEPTH: usize = 128;
    /// How many members of one object [`Json::parse`] accepts. Opening an object takes some twenty
    /// times the size of its text, if its members are tiny.
    pub const MAX_MEMBERS: usize = 250_000;
    /// `{}`
    pub const EMPTY_OBJECT: Self = Self::literal("{}");
    /// `null`
    pub const NULL: Self = Self::literal("null");
    /// `true`
    pub const TRUE: Self = Self::literal("true");

    /// Checks the text, and drops the white space around it.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self> {
        Self::parse_or_salvage(text.into()).map_err(|(error, _)| error)
    }

    /// Like `parse`, but if the text is valid JSON that exceeds a limit, the error includes it.
    pub(super) fn parse_or_salvage(bytes: Bytes) -> Result<Self, (Error, Option<Self>)> {
        let text = ByteString::try_from(bytes);
        let mut text = text.map_err(|_| (invalid("not JSON: not UTF-8"), None))?;
        let trimmed = text.trim_matches([' ', '\t', '\n', '\r']);
        let problem = match validate(trimmed, 0) {
            Ok(spans) => {
                if trimmed.len() < text.len() {
                    text = text.slice_ref(trimmed);
                }
                return Ok(Self { text, spans });
            }
            Err(problem) => problem,
        };
        // serde_json gives the position of a syntax error, and also finds one beyond our limits.
        let message = match (serde_json::from_str::<IgnoredAny>(&text), problem) {
            (Err(error), _) => return Err((invalid(format!("not JSON: {error}")), None)),
            (Ok(_), Violation::Syntax) => return Err((invalid("not JSON"), None)),
            (Ok(_), Violation::TooDeep) => format!("JSON nested past {} levels", Self::MAX_DEPTH),
            (Ok(_), Violation::TooWide) => {
                format!("a JSON object of over {} members", Self::MAX_MEMBERS)
            }
        };
        Err((
            invalid(message),
            Some(Self::unchecked(text.slice_ref(trimmed))),
        ))
    }

    /// The JSON form of a value, or `null` for one that has none, such as a map keyed by lists.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        serde_json::to_string(value).map_or(Self::NULL, Self::composed)
    }

    /// An array of these values.
    pub fn array(elements: impl IntoIterator<Item = impl Borrow<Json>>) -> Self {
        let mut text = String::from("[");
        for element in elements {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(element.borrow().as_str());
        }
        text.push(']');
        Self::composed(text)
    }

    const fn literal(text: &'static str) -> Self {
        Self::unchecked(ByteString::from_static(text))
    }

    const fn unchecked(text: ByteString) -> Self {
        let spans = SpanIndex::NONE;
        Self { text, spans }
    }

    /// For text that was put together from valid parts.
    pub(super) fn composed(text: String) -> Self {
        Self::unchecked(text.into())
    }

    /// The text, quotes and all.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The text, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.text.into_bytes()
    }

    /// A copy that does not keep the rest of its message in memory.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self::composed(self.as_str().to_owned())
    }

    /// With each of `secrets` hidden, or `None` if that leaves no JSON, as when one is a number.
    pub(crate) fn redacted(&self, secrets: &[Secret]) -> Option<Self> {
        Self::parse(text::redact(&self.text, secrets.iter().map(Secret::expose))).ok()
    }

    /// Builds a typed value from the text.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.text)
            .map_err(|error| invalid(text::excerpt(&error.to_string(), 200)))
    }

    /// The contents of a string. `None` for other values, and for half a surrogate pair.
    pub fn string(&self) -> Option<Cow<'_, str>> {
        string_in(&self.text)
    }

    /// The contents of a string that is only to be shown, with half surrogate pairs replaced.
    pub fn lossy_string(&self) -> Option<String> {
        struct Lossy;
        impl de::Visitor<'_> for Lossy {
            type Value = String;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
                Ok(String::from_utf8_lossy(bytes).into_owned())
            }
        }
        let mut deserializer = serde_json::Deserializer::from_str(&self.text);
        deserializer.deserialize_bytes(Lossy).ok()
    }

    /// The elements of an array; `None` for other values.
    pub fn elements(&self) -> Option<impl Iterator<Item = Json> + '_> {
        self.is_array()
            .then(|| self.parts().map(|part| self.part(part)))
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        scan::parts(&self.text, &self.spans)
    }

    /// The text of each key and value, if this is an object.
    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.is_object().then(|| self.parts());
        std::iter::from_fn(move || {
            let parts = parts.as_mut()?;
            Some((parts.next()?, parts.next()?))
        })
    }

    /// The text of the last member of each name. It is cheaper than an [`Object`](super::Object).
    pub(super) fn pick<const N: usize>(&self, names: [&str; N]) -> [Option<&str>; N] {
        let mut values = [None; N];
        for (key, value) in self.members() {
            let name = string_in(key).unwrap_or_default();
            if let Some(place) = names.iter().position(|wanted| *wanted == name) {
                values[place] = Some(value);
            }
        }
        values
    }

    /// `part` must be the text of one of its elements, keys or values.
    pub(super) fn part(&self, part: &str) -> Self {
        Self {
            text: self.text.slice_ref(part),
            spans: self.spans.within(part),
        }
    }

    /// Whether this is `{…}`.
    pub fn is_object(&self) -> bool {
        self.text.starts_with('{')
    }

    /// Whether this is `[…]`.
    pub fn is_array(&self) -> bool {
        self.text.starts_with('[')
    }

    /// Whether this is `"…"`.
    pub fn is_string(&self) -> bool {
        self.text.starts_with('"')
    }

    /// Whether this is a number of any size.
    pub fn is_number(&self) -> bool {
        self.text
            .starts_with(|c: char| c == '-' || c.is_ascii_digit())
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }
}

/// [`Json::string`], for the text of a valid value.
pub(super) fn string_in(text: &str) -> Option<Cow<'_, str>> {
    let inside = text.strip_prefix('"')?.strip_suffix('"')?;
    if scan::needs_escape(inside) {
        serde_json::from_str(text).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inside))
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Json {}

impl Hash for Json {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.to_owned())
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::of(&value)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.text)
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(text.into_string()).map_err(de::Error::custom)
    }
}
