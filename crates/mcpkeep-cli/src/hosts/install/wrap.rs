//! Making one of a host's entries run `mcpkeep stdio --only NAME`.

use mcpkeep::{DEFAULT_NAME, Result, ServerName};
use serde_json::Value;

use super::launch::{Settings, stdio_words};
use crate::hosts::edit::Editor;
use crate::hosts::read::{Entry, Skip, fold, is_mcpkeep};
use crate::hosts::{Host, Stored, matching};

/// The keys that say how to reach a server, in any host. The store has their values, and hosts
/// refuse the remote ones in a local entry. Every other key is the host's own, and stays.
const LAUNCH_KEYS: &str = "command args env environment env_vars cwd type transport transportType \
    url serverUrl httpUrl headers http_headers env_http_headers bearer_token bearer_token_env_var \
    oauth auth authProviderType scope scopes oauth_resource account allow_http client_cert client_key \
    token_headers";

pub fn is_launch_key(key: &str) -> bool {
    let key = fold(key);
    LAUNCH_KEYS.split(' ').any(|known| fold(known) == key)
}

/// The server that an entry relays with `mcpkeep stdio --only`.
pub struct Relay {
    pub server: ServerName,
    tenant: String,
    agent: String,
}

impl Relay {
    pub fn of(entry: &Value) -> Option<Self> {
        let words: Vec<_> = stdio_words(entry)
            .flat_map(|word| word.splitn(2, '='))
            .collect();
        let after = |option| {
            words
                .iter()
                .copied()
                .skip_while(|word| *word != option)
                .nth(1)
        };
        Some(Self {
            server: ServerName::new(after("--only").filter(|_| is_mcpkeep(entry))?).ok()?,
            tenant: after("--tenant").unwrap_or(DEFAULT_NAME).to_owned(),
            agent: after("--agent").unwrap_or(DEFAULT_NAME).to_owned(),
        })
    }

    pub fn is_for(&self, tenant: &str, agent: &str) -> bool {
        self.tenant == tenant && self.agent == agent
    }
}

/// The stored server that can stand in for an entry, or why running it through mcpkeep would lose
/// something.
pub fn stand_in<'a>(entry: &Entry, stored: Option<&'a Stored>) -> Result<&'a Stored, String> {
    let (server, stored) = match (&entry.server, stored) {
        (Ok(server), Some(stored)) => (server, stored),
        (Ok(_), None) => return Err("it is not imported, or has changed since".to_owned()),
        (Err(Skip::NotOurs(why)), _) => return Err((*why).to_owned()),
        (Err(Skip::Bad(why)), _) => return Err(why.clone()),
    };
    let spec = stored.spec.as_ref().map_err(ToString::to_string)?;
    let lacks_environment = server.spec.inherit_env && !spec.inherit_env;
    let lacking =
        matching::lacking(spec, server).or(lacks_environment.then(|| "environment".into()));
    let why = (server.host_keeps.clone())
        .or(stored
            .is_off
            .then(|| "it is disabled in mcpkeep".to_owned()))
        .or(lacking.map(|settings| format!("mcpkeep's lacks its {settings}")));
    why.map_or(Ok(stored), Err)
}

/// Version 0.1.0 stored a host's tool filter with the server, where it holds for every host.
pub fn stored_filter(host: Host, entry: &Entry, stored: &Stored, agent: &str) -> Option<String> {
    let (spec, name) = (stored.spec.as_ref().ok()?, &stored.name);
    let has = |keys: [&str; 2]| keys.iter().any(|key| entry.value[key].is_array());
    let is_filtered = !spec.allow_tools.is_empty() || !spec.deny_tools.is_empty();
    let has_own = has(["enabled_tools", "includeTools"]) || has(["disabled_tools", "excludeTools"]);
    let option = match agent {
        DEFAULT_NAME => String::new(),
        agent => format!(" --agent {agent}"),
    };
    (is_filtered && has_own).then(|| {
        format!(
            "{name} has a tool filter in mcpkeep too, which hides those tools in other hosts; \
             {host} keeps its own, so you can take ours out with `mcpkeep edit {name}{option}`"
        )
    })
}

/// Replaces the launch keys of the entry at `path`, which is `present` now.
pub fn relaunch(
    editor: &mut Editor<'_>,
    path: &[String],
    present: &Value,
    settings: &Settings,
) -> Result<()> {
    for (key, value) in present.as_object().into_iter().flatten() {
        let is_set = settings.iter().any(|(keys, _)| keys[..] == [key.as_str()]);
        let still_holds = *value == "stdio" && fold(key).ends_with("type");
        if is_launch_key(key) && !is_set && !still_holds {
            editor.remove(&[path, std::slice::from_ref(key)].concat())?;
        }
    }
    settings
        .iter()
        .try_for_each(|(keys, value)| editor.set(&[path, keys].concat(), value))
}
