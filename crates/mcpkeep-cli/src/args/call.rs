//! A call's arguments, from the words on the command line.

use mcpkeep::protocol::Object;
use mcpkeep_core::text::{excerpt, nearest};

use mcpkeep::{Code, Error, Json, Result};
use serde::de::IgnoredAny;

use crate::schema::{Accepted, InputSchema};
use crate::terminal::input;

const FORMS: &str =
    r#"give one JSON object, as in '{"name": "value"}', or pairs, as in name=value"#;
const MAX_BYTES: usize = 64 << 20;

/// What was given, checked as far as it can be without the tool's schema.
pub enum Arguments {
    Whole(Json),
    Pairs(Vec<(String, String)>),
}

impl Arguments {
    pub async fn read(words: &[String]) -> Result<Self> {
        match words {
            [dash] if dash == "-" => match input::all(MAX_BYTES).await? {
                text if text.trim().is_empty() => Err(invalid(
                    "standard input is empty",
                    "pipe one JSON object to it",
                )),
                text => Self::whole(&text),
            },
            words => Self::parse(words),
        }
    }

    fn parse(words: &[String]) -> Result<Self> {
        let is_json = |word: &str| {
            word.trim_start_matches(is_padding)
                .starts_with(['{', '[', '"'])
        };
        if let [word] = words
            && is_json(word)
        {
            return Self::whole(word);
        }
        let mut pairs: Vec<(String, String)> = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let pair = word
                .split_once('=')
                .filter(|(key, _)| !key.is_empty() && !is_json(key));
            let Some((key, value)) = pair else {
                let message = format!(
                    "argument {} is neither key=value nor the only JSON object",
                    index + 1
                );
                return Err(invalid(message, FORMS));
            };
            if pairs.iter().any(|(earlier, _)| earlier == key) {
                let message = format!("`{}` is given twice", excerpt(key, 100));
                return Err(invalid(
                    message,
                    r#"write a list as JSON, as in tags='["a", "b"]'"#,
                ));
            }
            pairs.push((key.to_owned(), value.to_owned()));
        }
        Ok(Self::Pairs(pairs))
    }

    fn whole(text: &str) -> Result<Self> {
        let text = text.trim_matches(is_padding);
        match text.parse::<Json>() {
            Ok(json) if json.is_object() => Ok(Self::Whole(json)),
            Ok(_) => Err(invalid("the arguments are not a JSON object", FORMS)),
            Err(error) => Err(invalid(
                format!("the arguments are {error}"),
                syntax_hint(text).unwrap_or(FORMS),
            )),
        }
    }

    /// Warnings for keys that look misspelt. The schema allows them, and most tools ignore them.
    pub fn likely_typos(&self, schema: &InputSchema) -> Vec<String> {
        let Self::Pairs(pairs) = self else {
            return Vec::new();
        };
        let is_given = |key: &str| pairs.iter().any(|(given, _)| given == key);
        let warning = |(key, _): &(String, String)| {
            if schema.forbids(key) || schema.keys().any(|known| known == key) {
                return None;
            }
            let near = nearest(key, schema.keys().filter(|known| !is_given(known)))?;
            Some(format!(
                "the tool does not list an argument `{}`; did you mean `{}`?",
                excerpt(key, 100),
                excerpt(near, 100)
            ))
        };
        pairs.iter().filter_map(warning).collect()
    }

    /// For a prompt, whose arguments are all text.
    pub fn into_text_json(self) -> Json {
        let add = |all: Object, (key, text): &(String, String)| all.with(key, Json::of(text));
        match self {
            Self::Whole(json) => json,
            Self::Pairs(pairs) => pairs.iter().fold(Object::new(), add).into(),
        }
    }

    pub fn into_json(self, schema: &InputSchema) -> Result<Json> {
        let pairs = match self {
            Self::Whole(json) => return Ok(json),
            Self::Pairs(pairs) => pairs,
        };
        let mut object = Object::new();
        for (key, text) in pairs {
            let shown = excerpt(&key, 100);
            if schema.forbids(&key) {
                let hint = match nearest(&key, schema.keys()) {
                    Some(near) => format!("did you mean `{}`?", excerpt(near, 100)),
                    None => "`mcpkeep tools NAME` lists each tool's arguments".to_owned(),
                };
                return Err(invalid(format!("the tool has no argument `{shown}`"), hint));
            }
            let accepted = schema.accepts(&key);
            let value = typed(&text, &accepted).ok_or_else(|| {
                let message = format!("`{shown}` must be {}", excerpt(&in_words(&accepted), 300));
                invalid(
                    message,
                    format!("write it like {shown}={}", example(&accepted)),
                )
            })?;
            object.set(&key, value);
        }
        Ok(object.into())
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// A hint for syntax that other languages allow, if that is where the JSON parser stopped.
fn syntax_hint(text: &str) -> Option<&'static str> {
    let error = serde_json::from_str::<IgnoredAny>(text).err()?;
    let earlier_lines = text
        .split_inclusive('\n')
        .take(error.line().checked_sub(1)?);
    let at = earlier_lines.map(str::len).sum::<usize>() + error.column().checked_sub(1)?;
    let (before, rest) = text.split_at_checked(at)?;
    let begins = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
    if begins(&["```"]) {
        Some("take out the Markdown code fence")
    } else if begins(&["//", "/*", "#"]) {
        Some("take out the comment, which JSON does not allow")
    } else if begins(&["}", "]"]) && before.trim_end().ends_with(',') {
        Some("take out the comma before the closing bracket")
    } else if begins(&["'", "“", "‘"]) {
        Some("JSON takes only straight double quotes")
    } else if begins(&["NaN", "Infinity", "True", "False", "None"]) {
        Some("JSON's only bare words are true, false and null")
    } else {
        None
    }
}

/// Converts `text` to a type that the schema accepts. If a string and another type both fit, the
/// other wins, since a pair has no other way to ask for it.
fn typed(text: &str, accepted: &Accepted) -> Option<Json> {
    let takes =
        |name: &str| accepted.is_anything() || accepted.types.iter().any(|taken| taken == name);
    let mut values = accepted.values.iter();
    if let Some(listed) = values.find(|value| value.string().as_deref() == Some(text)) {
        return Some(listed.clone());
    }
    let fits = |json: &Json| match type_of(json) {
        "string" => false,
        name => {
            takes(name) || name == "integer" && takes("number") || accepted.values.contains(json)
        }
    };
    text.parse()
        .ok()
        .filter(fits)
        .or_else(|| takes("string").then(|| Json::of(text)))
}

fn type_of(json: &Json) -> &'static str {
    match json.as_str() {
        "true" | "false" => "boolean",
        "null" => "null",
        _ if json.is_object() => "object",
        _ if json.is_array() => "array",
        _ if json.is_string() => "string",
        number if number.contains(['.', 'e', 'E']) => "number",
        _ => "integer",
    }
}

fn in_words(accepted: &Accepted) -> String {
    let types = accepted.types.iter().map(|name| match name.as_str() {
        "null" => name.clone(),
        "array" | "integer" | "object" => format!("an {name}"),
        _ => format!("a {name}"),
    });
    let values = accepted.values.iter().map(Json::to_string);
    values.chain(types).collect::<Vec<_>>().join(" or ")
}

fn example(accepted: &Accepted) -> String {
    if let Some(value) = accepted.values.first() {
        return excerpt(&value.string().unwrap_or(value.as_str().into()), 100);
    }
    match accepted.types.first().map(String::as_str) {
        Some("integer") => "3",
        Some("number") => "2.5",
        Some("boolean") => "true",
        Some("array") => r#"'["a", "b"]'"#,
        Some("object") => r#"'{"name": "value"}'"#,
        _ => "null",
    }
    .to_owned()
}

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidArguments, message).with_hint(hint.into())
}

#[test]
fn the_hint_names_the_habit_that_json_does_not_allow() {
    for (text, expected) in [
        ("```json\n{}\n```", "code fence"),
        ("{\r\n \"é\": 1, // mine\r\n \"b\": 2}", "comment"),
        ("{\n \"a\": 1,\n}", "comma"),
        ("{\"a\": [1, ]}", "comma"),
        ("{'a': 1}", "double quotes"),
        ("{“a”: 1}", "double quotes"),
        ("{\"a\": NaN}", "bare words"),
        ("{\"a\": \"//\" \"b\": 1}", FORMS),
        ("{\"a\":\n", FORMS),
    ] {
        let error = Arguments::whole(text).err();
        let hint = error.as_ref().and_then(Error::hint).unwrap_or_default();
        assert!(hint.contains(expected), "{text}: {hint}");
    }
}
