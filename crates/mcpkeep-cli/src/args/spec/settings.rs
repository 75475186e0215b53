//! Naming a spec's settings to a person, without the value of any that may be a secret.

use mcpkeep::ServerSpec;
use mcpkeep::text::excerpt;
use serde_json::{Map, Value};

/// What `old` has and `new` does not. A setting that only gets another value is not among them.
pub fn dropped(old: &ServerSpec, new: &ServerSpec) -> Vec<String> {
    let target = match (old.display_url(), &old.command) {
        _ if old.is_same_server(new) => None,
        (Some(url), _) => Some(format!("the URL {url}")),
        (_, Some(command)) => Some(format!("the command line of {}", excerpt(command, 200))),
        _ => None,
    };
    let options = missing("", &options(old), &options(new));
    target.into_iter().chain(options).collect()
}

/// What both have, apart from the URL or command.
pub fn kept(old: &ServerSpec, new: &ServerSpec) -> Vec<String> {
    let gone = dropped(old, new);
    let mut all = missing("", &options(old), &Value::Null);
    all.retain(|setting| !gone.contains(setting));
    all
}

/// Read from the spec's JSON, so that a field which is added later is named too.
fn options(spec: &ServerSpec) -> Value {
    let mut spec = spec.clone();
    (spec.url, spec.command, spec.args) = Default::default();
    let headers = std::mem::take(&mut spec.headers).into_iter();
    spec.headers = headers.map(|(k, v)| (k.to_ascii_lowercase(), v)).collect();
    serde_json::to_value(spec).unwrap_or_default()
}

fn missing(parent: &str, old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (key, value) in old.as_object().into_iter().flat_map(Map::iter) {
        let name = excerpt(key, 60);
        let name = match parent {
            "" => name,
            "env" => format!("the variable {name}"),
            "headers" => format!("the header {name}"),
            _ => format!("{parent}.{name}"),
        };
        match value {
            Value::Object(_) => found.extend(missing(&name, value, &new[key])),
            // Tool patterns and scopes.
            Value::Array(items) => {
                let stays = |item| new[key].as_array().is_some_and(|new| new.contains(item));
                let gone = items.iter().filter(|item| !stays(item));
                let gone = gone.filter_map(Value::as_str);
                found.extend(gone.map(|item| format!("{name} `{}`", excerpt(item, 128))));
            }
            _ if new[key].is_null() => found.push(name),
            _ => {}
        }
    }
    found
}
