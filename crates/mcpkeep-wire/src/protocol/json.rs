//! A JSON value kept as the text that it arrived in.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use bytestring::ByteString;
use mcpkeep_core::{Code, Error, Result, text};
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::scan;

/// One valid JSON value, as text. Numbers, key order, escapes and unknown fields survive, because
/// nothing is decoded until someone asks. Clones and parts share one buffer.
///
/// Equality compares the text. Serde support needs `serde_json` on the other side, and does not
/// reach inside `#[serde(flatten)]`, untagged or internally tagged types when deserialising.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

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
        let json = Self::parse_any_shape(text.into())?;
        json.check_shape()?;
        Ok(json)
    }

    pub(super) fn parse_any_shape(bytes: Bytes) -> Result<Self> {
        let text = ByteString::try_from(bytes).map_err(|_| invalid("not JSON: not UTF-8"))?;
        serde_json::from_str::<IgnoredAny>(&text)
            .map_err(|error| invalid(format!("not JSON: {error}")))?;
        Ok(Self(text.slice_ref(text.trim_ascii())))
    }

    pub(super) fn check_shape(&self) -> Result<()> {
        let limit = Self::MAX_DEPTH;
        if self.0.len() > 2 * limit && scan::measure(&self.0).1 > limit {
            return Err(invalid(format!("JSON nested past {limit} levels")));
        }
        let limit = Self::MAX_MEMBERS;
        if self.0.len() > r#""":0,"#.len() * limit && scan::widest_object(&self.0) > limit {
            return Err(invalid(format!("a JSON object of over {limit} members")));
        }
        Ok(())
    }

    /// The JSON form of a value, or `null` for one that has none, such as a map keyed by lists.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        serde_json::to_string(value).map_or(Self::NULL, Self::composed)
    }

    /// An array of these values.
    pub fn array<'a>(elements: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut text = String::from("[");
        for element in elements {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(element.as_str());
        }
        text.push(']');
        Self::composed(text)
    }

    const fn literal(text: &'static str) -> Self {
        Self(ByteString::from_static(text))
    }

    /// For text that was put together from valid parts.
    pub(super) fn composed(text: String) -> Self {
        Self(text.into())
    }

    /// The text, quotes and all.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The text, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.0.into_bytes()
    }

    /// A copy that does not keep the rest of its message in memory.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self::composed(self.as_str().to_owned())
    }

    /// Builds a typed value from the text.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0)
            .map_err(|error| invalid(text::excerpt(&error.to_string(), 200)))
    }

    /// The contents of a string. `None` for other values, and for half a surrogate pair.
    pub fn string(&self) -> Option<Cow<'_, str>> {
        let inside = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inside.contains('\\') {
            serde_json::from_str(&self.0).ok().map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(inside))
        }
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
        let mut deserializer = serde_json::Deserializer::from_str(&self.0);
        deserializer.deserialize_bytes(Lossy).ok()
    }

    /// The elements of an array; `None` for other values.
    pub fn elements(&self) -> Option<impl Iterator<Item = Json> + '_> {
        self.is_array().then(|| self.parts())
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Json> + '_ {
        scan::parts(&self.0).map(|part| Self(self.share(part)))
    }

    /// `part` must lie inside this text.
    pub(super) fn share(&self, part: &str) -> ByteString {
        self.0.slice_ref(part)
    }

    /// Whether this is `{…}`.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether this is `[…]`.
    pub fn is_array(&self) -> bool {
        self.0.starts_with('[')
    }

    /// Whether this is `"…"`.
    pub fn is_string(&self) -> bool {
        self.0.starts_with('"')
    }

    /// Whether this is a number of any size.
    pub fn is_number(&self) -> bool {
        self.0.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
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

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0)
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
