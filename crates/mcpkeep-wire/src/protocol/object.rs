//! One level of a JSON object, which is all that a relay has to open.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use bytestring::ByteString;
use mcpkeep_core::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Json;
use super::json::invalid;

/// Up to this many members, looking through them all is quicker than hashing.
const FEW: usize = 16;

/// The members of an object, in order, with their values left as text.
///
/// Of duplicate keys only the last value is kept, as in JavaScript, so what was checked is what is
/// written out again.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object(Vec<Member>);

#[derive(Clone, PartialEq, Eq)]
struct Member {
    /// As it was written, with its quotes and escapes.
    key: Json,
    name: ByteString,
    value: Json,
}

impl Member {
    fn new(key: Json, value: Json) -> Self {
        let name = match key.string() {
            Some(Cow::Borrowed(name)) => key.share(name),
            Some(Cow::Owned(name)) => name.into(),
            // Half a surrogate pair has no Rust form. This name still tells such keys apart.
            None => format!("{}{key}", char::REPLACEMENT_CHARACTER).into(),
        };
        Self { key, name, value }
    }
}

impl Object {
    /// `{}`
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Opens one level of `json`, which must be an object.
    pub fn parse(json: &Json) -> Result<Self> {
        if !json.is_object() {
            return Err(invalid("not a JSON object"));
        }
        Ok(Self::from_parts(json.parts()))
    }

    /// As much of an object as is safe to open, for text that is over a limit.
    pub(super) fn start_of(json: &Json) -> Self {
        match json.is_object() {
            true => Self::from_parts(json.parts().take(2 * Json::MAX_MEMBERS)),
            false => Self::new(),
        }
    }

    fn from_parts(mut parts: impl Iterator<Item = Json>) -> Self {
        let mut members = Vec::<Member>::new();
        let mut places = HashMap::new();
        while let (Some(key), Some(value)) = (parts.next(), parts.next()) {
            let member = Member::new(key, value);
            let mut first = members.iter().take(FEW);
            let mut place = first.position(|other| other.name == member.name);
            if place.is_none() && members.len() >= FEW {
                place = Some(*places.entry(member.name.clone()).or_insert(members.len()));
            }
            match place.and_then(|place| members.get_mut(place)) {
                Some(earlier) => earlier.value = member.value,
                None => members.push(member),
            }
        }
        Self(members)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|member| member.name == name)
    }

    /// A member's value, `null` included.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.position(name).map(|place| &self.0[place].value)
    }

    /// A member's value, if it is a string.
    pub fn string(&self, name: &str) -> Option<String> {
        self.get(name)?.string().map(Cow::into_owned)
    }

    /// A member's value, if it is an object.
    pub fn object(&self, name: &str) -> Option<Object> {
        Self::parse(self.get(name)?).ok()
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, name: &str, value: Json) {
        match self.position(name) {
            Some(place) => self.0[place].value = value,
            None => self.0.push(Member::new(Json::of(name), value)),
        }
    }

    /// [`Object::set`], for building one.
    #[must_use]
    pub fn with(mut self, name: &str, value: Json) -> Self {
        self.set(name, value);
        self
    }

    /// Takes a member out. The others keep their order.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        self.position(name).map(|place| self.0.remove(place).value)
    }

    /// Keeps the members for which `keep` holds.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Json) -> bool) {
        self.0.retain(|member| keep(&member.name, &member.value));
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|member| (&*member.name, &member.value))
    }

    /// How many members there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether this is `{}`.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes the members out again.
    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.text_len());
        self.write(&mut text);
        Json::composed(text)
    }

    pub(crate) fn text_len(&self) -> usize {
        let member_len = |member: &Member| member.key.as_str().len() + member.value.as_str().len();
        2 + 2 * self.len() + self.0.iter().map(member_len).sum::<usize>()
    }

    pub(super) fn write(&self, text: &mut String) {
        text.push('{');
        for (place, member) in self.0.iter().enumerate() {
            let comma = if place == 0 { "" } else { "," };
            text.extend([comma, member.key.as_str(), ":", member.value.as_str()]);
        }
        text.push('}');
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        object.to_json()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Json::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
