//! Keeping secrets out of exports and diffs.
//!
//! Headers and environment values are secret unless they plainly are not. In arguments and URLs,
//! where most text is harmless, a secret is known by its label or its look.

use std::collections::BTreeMap;
use std::path::Path;

use mcpkeep::{Secret, ServerName, ServerSpec};
use serde_json::Value;

use super::references::{self, each_text, name_from};

const SHORTEST_SECRET: usize = 6;
const SHORTEST_TOKEN: usize = 20;
const LABELS: &str = "auth bearer cookie credential key pass pwd secret session signature token";
const TOKEN_STARTS: &str = "sk- sk_ rk_ ghp_ gho_ github_pat_ glpat- xox AKIA AIza eyJ";

/// A spec with a reference in place of each secret.
pub struct Withheld {
    pub spec: ServerSpec,
    /// What each new variable stands for.
    pub values: BTreeMap<String, Secret>,
    prefix: String,
}

impl Withheld {
    pub fn from(name: &ServerName, spec: &ServerSpec) -> Self {
        let mut spec = spec.clone();
        let mut withheld = Self {
            spec: ServerSpec::default(),
            values: BTreeMap::new(),
            prefix: name_from(name.as_str()),
        };
        let oauth = &mut spec.oauth;
        let client = [
            ("client secret", &mut oauth.client_secret),
            ("private key", &mut oauth.private_key),
        ];
        let client = client
            .into_iter()
            .filter_map(|(k, v)| Some((k, v.as_mut()?)));
        let named = spec.headers.iter_mut().chain(&mut spec.env);
        for (label, value) in named.map(|(k, v)| (k.as_str(), v)).chain(client) {
            if !is_plain_value(label, value.expose()) {
                *value = withheld.hide(label, value.expose()).into();
            }
        }
        for (label, value) in &mut oauth.extra_params {
            if is_secret_label(label) && !is_plain_value(label, value) || has_token(value) {
                *value = withheld.hide(label, value);
            }
        }
        if let Some(url) = &mut spec.url {
            *url = withheld.hide_in_url(url);
        }
        let mut previous = String::new();
        for (number, arg) in (1..).zip(&mut spec.args) {
            let flag = std::mem::replace(&mut previous, arg.clone());
            if is_secret_argument(&flag, arg) {
                *arg = withheld.hide(&format!("arg {number}"), arg);
            }
        }
        withheld.spec = spec;
        withheld
    }

    /// Puts the secrets back into `spec`, where their variables are not set. A spec for another URL
    /// or command gets none.
    pub fn restore(&self, spec: &ServerSpec) -> Option<ServerSpec> {
        let own = &self.spec;
        if (&own.url, &own.command, &own.args) != (&spec.url, &spec.command, &spec.args) {
            return None;
        }
        let mut value = serde_json::to_value(spec).ok()?;
        each_text(&mut value, &mut |text| {
            for (name, secret) in &self.values {
                if std::env::var_os(name).is_none() {
                    *text = text.replace(&format!("${{{name}}}"), secret.expose());
                }
            }
        });
        serde_json::from_value(value).ok()
    }

    /// The double underscore keeps these apart from variables that the user already has.
    fn hide(&mut self, label: &str, value: &str) -> String {
        let mut name = format!("{}__{}", self.prefix, name_from(label));
        while self.values.contains_key(&name) {
            name.push('_');
        }
        self.values.insert(name.clone(), value.into());
        format!("${{{name}}}")
    }

    fn hide_in_url(&mut self, url: &str) -> String {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let mut hidden = Vec::new();
        for (index, part) in address.split('/').enumerate() {
            let is_host = index == 2 && address.contains("://");
            hidden.push(match is_host {
                true if !part.contains('@') => part.to_owned(),
                false if !has_token(part) => part.to_owned(),
                _ => self.hide("url", part),
            });
        }
        let hide_pair = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if is_plain_value(name, value) => pair.to_owned(),
            Some((name, value)) => format!("{name}={}", self.hide(name, value)),
            None if is_plain_value("", pair) => pair.to_owned(),
            None => self.hide("query", pair),
        };
        let pairs: Vec<_> = query.split('&').map(hide_pair).collect();
        let mark = if url.contains('?') { "?" } else { "" };
        format!("{}{mark}{}", hidden.join("/"), pairs.join("&"))
    }
}

/// Every text in a host's file that may be a secret.
pub fn in_document<'a>(value: &'a Value, is_secret: bool, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if is_secret && !is_plain_value("", text) => found.push(text),
        Value::String(text) if is_secret_argument("", text) => found.push(text),
        Value::Array(items) => {
            let mut flag = "";
            for item in items {
                let text = item.as_str().unwrap_or_default();
                in_document(item, is_secret || is_secret_argument(flag, text), found);
                flag = text;
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                let holds_names = key.starts_with("env_") || key.ends_with("_env_var");
                let is_labelled = member.is_string() && is_secret_label(&key.replace("oauth", ""));
                let holds_values = matches!(key.as_str(), "env" | "environment")
                    || !holds_names && (key.ends_with("headers") || is_labelled);
                in_document(member, is_secret || holds_values, found);
            }
        }
        _ => {}
    }
}

/// The words of a text that look like generated keys.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_random = |word: &str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        word.len() >= SHORTEST_TOKEN && digits >= 2
    };
    let is_issued = |word: &str| {
        word.len() >= 12 && TOKEN_STARTS.split(' ').any(|start| word.starts_with(start))
    };
    text.split(|c: char| !references::is_in_name(c) && !"-+%".contains(c))
        .filter(move |word| is_random(word) || is_issued(word))
}

fn has_token(text: &str) -> bool {
    tokens(&literal_part(text)).next().is_some()
}

fn is_secret_label(label: &str) -> bool {
    let label = label.to_ascii_lowercase();
    let mut words = label.split(|c: char| !c.is_ascii_alphanumeric());
    LABELS.split(' ').any(|word| label.contains(word))
        || words.any(|word| matches!(word, "pat" | "pin" | "pw"))
}

/// The text with each reference replaced by its default, if it has one.
fn literal_part(text: &str) -> String {
    references::inside(text).fold(text.to_owned(), |rest, inner| {
        match references::parse(inner) {
            Some((_, default)) => rest.replace(&format!("${{{inner}}}"), default.unwrap_or("")),
            None => rest,
        }
    })
}

fn is_plain_value(label: &str, value: &str) -> bool {
    let literal = literal_part(value);
    let is_path = value.starts_with("${") && literal.starts_with('/') && !has_token(value);
    match literal.trim() {
        "" | "Bearer" | "Basic" | "Token" | "token" => true,
        literal => !is_secret_label(label) && (is_path || literal.len() < SHORTEST_SECRET),
    }
}

fn is_secret_argument(flag: &str, arg: &str) -> bool {
    let is_flag = flag.starts_with('-') && !flag.contains('=');
    let follows_label = is_flag && (is_secret_label(flag) || matches!(flag, "-H" | "--header"));
    let is_assignment = matches!(flag, "-e" | "--env") && arg.contains('=');
    // As in `--token=x`, `Authorization: x`, `{"key": "x"}` and a shell's `run --token x`.
    let labelled = arg
        .match_indices(['=', ':', ' '])
        .take(256)
        .any(|(at, mark)| {
            let mut words = arg[..at].rsplit(['/', ' ', '?', '&', ',', '{']);
            let label = words.next().unwrap_or_default();
            (mark != " " || label.starts_with('-'))
                && is_secret_label(label)
                && !is_plain_value(label, &arg[at + 1..])
        });
    let literal = literal_part(arg);
    let has_credentials = literal.split_once("://").is_some_and(|(_, rest)| {
        let user = rest.rsplit_once('@').map_or("", |(user, _)| user);
        let query = rest.split_once('?').map_or("", |(_, query)| query);
        let mut values = query.split('&').filter_map(|pair| pair.split_once('='));
        user.split_once(':')
            .is_some_and(|(_, word)| !word.is_empty())
            || values.any(|(name, value)| !is_plain_value(name, value))
    });
    let value = arg.split_once(['=', ':']).map_or(arg, |(_, value)| value);
    (follows_label && !arg.starts_with("--") && !is_plain_value(flag, value))
        || (is_assignment && !is_plain_value("", value))
        || labelled
        || has_credentials
        || (has_token(arg) && !Path::new(arg).is_absolute())
}
