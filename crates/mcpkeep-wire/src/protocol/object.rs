//! One level of a JSON object, which is all that a relay has to open.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use compact_str::CompactString;
use mcpkeep_core::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Json;
use super::json::{invalid, string_in};
use super::scan::needs_escape;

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
    name: CompactString,
    /// The key as it is written, if that is more than the name between quotes.
    escaped_key: Option<Box<Json>>,
    value: Json,
}

impl Member {
    fn read(object: &Json, key: &str, value: &str) -> Self {
        let name = name_of(key);
        Self {
            escaped_key: matches!(name, Cow::Owned(_)).then(|| Box::new(object.part(key))),
            name: name.into(),
            value: object.part(value),
        }
    }

    fn named(name: &str, value: Json) -> Self {
        let escaped_key = needs_escape(name).then(|| Json::of(name));
        Self {
            name: name.into(),
            escaped_key: escaped_key.map(Box::new),
            value,
        }
    }

    fn text_len(&self) -> usize {
        let key = self.escaped_key.as_ref();
        let key_len = key.map_or(self.name.len() + 2, |key| key.as_str().len());
        key_len + 1 + self.value.as_str().len()
    }
}

/// The name that a valid key stands for. It is borrowed unless the key has an escape.
fn name_of(key: &str) -> Cow<'_, str> {
    // A key with half a surrogate pair is no Rust string, so its raw text serves as the name.
    string_in(key).unwrap_or_else(|| format!("{}{key}", char::REPLACEMENT_CHARACTER).into())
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
        Ok(Self::first_members(json, usize::MAX))
    }

    /// As much of an object as is safe to open, for text that is over a limit.
    pub(crate) fn start_of(json: &Json) -> Self {
        Self::first_members(json, Json::MAX_MEMBERS)
    }

    fn first_members(json: &Json, most: usize) -> Self {
        let mut members = Vec::<Member>::new();
        let mut places = None;
        for (key, value) in json.members().take(most) {
            let member = Member::read(json, key, value);
            let mut first = members.iter().take(FEW);
            let mut place = first.position(|other| other.name == member.name);
            if place.is_none() && members.len() >= FEW {
                let places = places.get_or_insert_with(HashMap::new);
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
            None => self.0.push(Member::named(name, value)),
        }
    }

    /// [`Object::set`], for a name of the protocol's, which needs no copy and no escape.
    pub(crate) fn set_known(&mut self, name: &'static str, value: Json) {
        match self.position(name) {
            Some(place) => self.0[place].value = value,
            None => self.0.push(Member {
                name: CompactString::const_new(name),
                escaped_key: None,
                value,
            }),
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

    /// The same names, each with what `change` makes of its value.
    #[must_use]
    pub fn map_values(mut self, change: impl Fn(&Json) -> Json) -> Self {
        (self.0.iter_mut()).for_each(|member| member.value = change(&member.value));
        self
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
        if self.is_empty() {
            return Json::EMPTY_OBJECT;
        }
        let mut text = String::with_capacity(self.text_len());
        self.write(&mut text);
        Json::composed(text)
    }

    pub(crate) fn text_len(&self) -> usize {
        1 + self.len().max(1) + self.0.iter().map(Member::text_len).sum::<usize>()
    }

    pub(super) fn write(&self, text: &mut String) {
        text.push('{');
        for (place, member) in self.0.iter().enumerate() {
            if place > 0 {
                text.push(',');
            }
            match &member.escaped_key {
                Some(key) => text.push_str(key.as_str()),
                None => {
                    text.push('"');
                    text.push_str(&member.name);
                    text.push('"');
                }
            }
            text.push(':');
            text.push_str(member.value.as_str());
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
