//! Reading a provider's JSON one field at a time, so that an odd field spoils only itself.

use mcpkeep_core::text;
use serde_json::{Map, Value};
use url::form_urlencoded;

const MAX_LIST_ITEMS: usize = 256;
const MAX_ITEM_BYTES: usize = 2048;

/// A provider's reply. It has no `Debug`, since it may hold tokens.
#[derive(Default)]
pub(crate) struct Document(Map<String, Value>);

impl Document {
    pub fn from_json(body: &[u8]) -> Option<Self> {
        let without_bom = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        serde_json::from_slice(without_bom).ok().map(Self)
    }

    /// `None` for anything that only happens to contain `&` and `=`, such as an HTML page.
    pub fn from_form(body: &[u8]) -> Option<Self> {
        let body = body.trim_ascii();
        let encoded = body
            .iter()
            .all(|byte| byte.is_ascii_graphic() && !b"<>\"{".contains(byte));
        let field = |(name, value): (_, _)| (String::from(name), Value::from(value));
        encoded.then(|| Self(form_urlencoded::parse(body).map(field).collect()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_null())
    }

    /// An empty string counts as absent.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0
            .get(name)
            .is_some_and(|value| value == true || value == "true")
    }

    /// A positive number, which may be written as a string.
    pub fn positive(&self, name: &str) -> Option<f64> {
        let value = self.0.get(name)?;
        let number = value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())?;
        (number > 0.0).then_some(number)
    }

    /// A bounded list of strings. A lone string is a list of one.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        let items = match self.0.get(name)? {
            Value::Array(items) => items.as_slice(),
            one @ Value::String(_) => std::slice::from_ref(one),
            _ => return None,
        };
        let texts = items
            .iter()
            .filter_map(Value::as_str)
            .filter(|text| text.len() <= MAX_ITEM_BYTES);
        Some(texts.take(MAX_LIST_ITEMS).map(str::to_owned).collect())
    }

    pub fn child(&self, name: &str) -> Option<Self> {
        self.0.get(name)?.as_object().cloned().map(Self)
    }
}

/// A provider's string in backquotes, safe to show.
pub(crate) fn quote(value: &str) -> String {
    format!("`{}`", text::excerpt(value, 200))
}

/// An OAuth `error` and `error_description`, safe to show.
pub(crate) fn describe(error: &str, description: Option<&str>, secrets: &[&str]) -> String {
    let show = |text, longest| text::excerpt(&text::redact(text, secrets.iter().copied()), longest);
    match description {
        Some(description) => format!("{} ({})", show(error, 60), show(description, 300)),
        None => show(error, 60),
    }
}
