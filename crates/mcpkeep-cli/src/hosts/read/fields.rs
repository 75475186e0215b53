//! Taking values out of an entry, under any of their spellings.
//!
//! An error names the key and never the value, which may be a secret.

use mcpkeep::text::excerpt;
use serde_json::{Map, Value};

pub type Parsed<T> = Result<T, String>;

/// The members of an object that have not been taken yet.
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn of(value: Value, what: &str) -> Parsed<Self> {
        match value {
            Value::Object(members) => Ok(Self(members)),
            _ => Err(format!("{what} is not an object")),
        }
    }

    /// The first of `spellings` that is present, with its key. Case, `_` and `-` do not count, and
    /// the other spellings are dropped.
    pub fn take(&mut self, spellings: &str) -> Option<(String, Value)> {
        self.take_all(spellings).into_iter().next()
    }

    fn take_all(&mut self, spellings: &str) -> Vec<(String, Value)> {
        let mut taken = Vec::new();
        for spelling in spellings.split(' ').map(fold) {
            let keys = self.0.keys().filter(|key| fold(key) == spelling);
            for key in keys.cloned().collect::<Vec<_>>() {
                taken.extend(self.0.remove_entry(&key).filter(|(_, v)| !v.is_null()));
            }
        }
        taken
    }

    /// An empty string counts as absent, since hosts' settings forms write those.
    pub fn text(&mut self, spellings: &str) -> Parsed<Option<String>> {
        let texts = self
            .take_all(spellings)
            .into_iter()
            .map(|(key, value)| match value {
                Value::String(text) => Ok(text.trim().to_owned()),
                _ => Err(should_be(&key, "text")),
            });
        let texts: Vec<_> = texts.collect::<Parsed<_>>()?;
        Ok(texts.into_iter().find(|text| !text.is_empty()))
    }

    pub fn flag(&mut self, spellings: &str) -> Parsed<Option<bool>> {
        let read = |(key, value): (String, Value)| match scalar(&value).map(|t| fold(&t)).as_deref()
        {
            Some("true" | "1" | "yes") => Ok(true),
            Some("false" | "0" | "no") => Ok(false),
            _ => Err(should_be(&key, "true or false")),
        };
        self.take(spellings).map(read).transpose()
    }

    pub fn number(&mut self, spellings: &str) -> Parsed<Option<f64>> {
        let read = |(key, value): (String, Value)| number(&key, &value);
        self.take(spellings).map(read).transpose()
    }

    /// The items under all of the spellings. A lone text is a list of one.
    pub fn list(&mut self, spellings: &str) -> Parsed<Option<Vec<String>>> {
        let mut items = None;
        for (key, value) in self.take_all(spellings) {
            items
                .get_or_insert_with(Vec::new)
                .extend(list(&key, &value)?);
        }
        Ok(items)
    }

    /// The members under all of the spellings. One that is null is left out.
    pub fn pairs(&mut self, spellings: &str) -> Parsed<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        for (key, value) in self.take_all(spellings) {
            let fault = || should_be(&key, "an object of names and texts");
            for (name, value) in value.as_object().ok_or_else(fault)? {
                if !value.is_null() {
                    pairs.push((name.clone(), scalar(value).ok_or_else(fault)?));
                }
            }
        }
        Ok(pairs)
    }

    /// Drops these keys, and returns those that had a value other than empty or false.
    pub fn discard(&mut self, spellings: &str) -> Vec<String> {
        let is_blank = |value: &Value| match value {
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            other => *other == false || *other == "",
        };
        let taken = self.take_all(spellings).into_iter();
        taken
            .filter(|(_, v)| !is_blank(v))
            .map(|(k, _)| k)
            .collect()
    }

    /// The keys that nothing took, apart from remarks such as `_comment`.
    pub fn rest(self) -> impl Iterator<Item = String> {
        let keys = self.0.into_iter().map(|(key, _)| excerpt(&key, 40));
        keys.filter(|key| !key.starts_with(['$', '_', '/', '#']))
    }
}

pub fn list(key: &str, value: &Value) -> Parsed<Vec<String>> {
    let items = match value {
        Value::Array(items) => items.iter().map(scalar).collect(),
        Value::String(text) => Some(vec![text.clone()]),
        _ => None,
    };
    items.ok_or_else(|| should_be(key, "a list of texts"))
}

pub fn number(key: &str, value: &Value) -> Parsed<f64> {
    let number = value.as_str().and_then(|text| text.trim().parse().ok());
    number.ok_or_else(|| should_be(key, "a number"))
}

/// `streamable-http`, `streamableHttp` and `STREAMABLE_HTTP` are one word.
pub fn fold(word: &str) -> String {
    let kept = word.chars().filter(|c| !"_-+ ".contains(*c));
    kept.flat_map(char::to_lowercase).collect()
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn should_be(key: &str, what: &str) -> String {
    format!("`{}` should be {what}", excerpt(key, 40))
}
