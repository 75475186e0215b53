//! Keeping secrets out of exports and diffs.

use std::collections::BTreeMap;

use mcpkeep::{Secret, ServerName, ServerSpec};
use mcpkeep_core::is_pem;
use mcpkeep_core::sensitive::{
    has_token, is_plain_value, is_secret_argument, is_secret_label, path_segments,
};
use serde_json::Value;

use super::references::{each_text, name_from};

/// A spec with a reference in place of each secret.
pub struct Withheld {
    pub spec: ServerSpec,
    /// What each new variable stands for.
    pub values: BTreeMap<String, Secret>,
    original: ServerSpec,
    prefix: String,
}

impl Withheld {
    pub fn from(name: &ServerName, spec: &ServerSpec) -> Self {
        let mut spec = spec.clone();
        let mut withheld = Self {
            spec: ServerSpec::default(),
            values: BTreeMap::new(),
            original: spec.clone(),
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
        for (label, value) in [
            ("client cert", &mut spec.client_cert),
            ("client key", &mut spec.client_key),
        ] {
            if let Some(pem) = value.as_mut().filter(|value| is_pem(value.expose())) {
                *pem = withheld.hide(label, pem.expose()).into();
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
        let mut value = serde_json::to_value(spec).ok()?;
        each_text(&mut value, &mut |text| {
            for (name, secret) in &self.values {
                if std::env::var_os(name).is_none() {
                    *text = text.replace(&format!("${{{name}}}"), secret.expose());
                }
            }
        });
        let restored = serde_json::from_value(value).ok()?;
        // A file may spell out a part of the URL or command that this export would hide.
        (has_same_target(&self.spec, spec) || has_same_target(&self.original, &restored))
            .then_some(restored)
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
        for (index, (part, is_secret)) in path_segments(address).enumerate() {
            let is_host = index == 2 && address.contains("://");
            hidden.push(match is_host {
                true if !part.contains('@') => part.to_owned(),
                false if !is_secret => part.to_owned(),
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

fn has_same_target(a: &ServerSpec, b: &ServerSpec) -> bool {
    (&a.url, &a.command, &a.args) == (&b.url, &b.command, &b.args)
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
