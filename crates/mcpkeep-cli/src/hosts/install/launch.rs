//! The entry that makes a host start mcpkeep on this store and agent.

use std::collections::BTreeSet;
use std::env::{consts, var_os};
use std::path::{Path, PathBuf};

use mcpkeep::{DEFAULT_NAME, Result};
use serde_json::{Value, json};

use crate::args::Options;
use crate::args::values::absolute_text;
use crate::error::invalid;
use crate::hosts::places::Folders;
use crate::hosts::{Host, Stored, references};

/// The options that every install rewrites. Each takes a value.
const OUR_OPTIONS: [&str; 5] = [
    "--home",
    "--database-url",
    "--tenant",
    "--agent",
    "--ca-file",
];
/// The variables that the host must pass on to mcpkeep, if they are set now.
const OUR_VARIABLES: &str = "MCPKEEP_MASTER_KEY MCPKEEP_MAX_MESSAGE_BYTES MCPKEEP_SIGN_IN_TTL \
    MCPKEEP_ALLOW_COMMANDS MCPKEEP_ALLOW_PRIVATE MCPKEEP_PUBLIC_URL MCPKEEP_OAUTH_CLIENTS \
    MCPKEEP_NO_CLIENT_METADATA \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS";
/// Every host passes these on.
const NEVER_STRIPPED: [&str; 4] = ["HOME", "PATH", "USER", "SHELL"];
const DATABASE_VARIABLE: &str = "MCPKEEP_DATABASE_URL";
const PASSWORD_VARIABLE: &str = "PGPASSWORD";

pub struct Launch {
    program: String,
    options: Vec<String>,
    /// Only names are ever written, never values.
    variables: BTreeSet<String>,
    /// The longest that a server's spec lets a call take, in seconds.
    longest_call: f64,
}

impl Launch {
    pub fn new(options: &Options, folders: &Folders, stored: &[Stored]) -> Result<Self> {
        let specs = stored.iter().filter_map(|server| server.spec.as_ref().ok());
        let trusted = specs.clone().filter(|spec| spec.trusted);
        let mut variables: BTreeSet<_> = trusted.flat_map(references::variables).collect();
        variables.retain(|name| !NEVER_STRIPPED.contains(&name.as_str()));
        let own = OUR_VARIABLES
            .split(' ')
            .filter(|name| var_os(name).is_some());
        variables.extend(own.map(str::to_owned));

        let mut words = Vec::new();
        let mut add = |option: &str, value: String| words.extend([option.to_owned(), value]);
        // A host that strips this variable would open another store.
        let moved = var_os("XDG_DATA_HOME").filter(|_| options.database_url.is_none());
        let default_store = moved.and(Some(&folders.default_store));
        if let Some(home) = options.home.as_ref().or(default_store) {
            add("--home", absolute(home)?);
        }
        if let Some(url) = &options.database_url {
            let file = url.strip_prefix("sqlite://");
            match file.or(url.strip_prefix("sqlite:")).map(Path::new) {
                Some(path) => add("--database-url", format!("sqlite:{}", absolute(path)?)),
                // It may hold a password.
                None if var_os(DATABASE_VARIABLE).is_some_and(|set| set == url.as_str()) => {
                    variables.insert(DATABASE_VARIABLE.to_owned());
                    variables.extend(var_os(PASSWORD_VARIABLE).and(Some(PASSWORD_VARIABLE.into())));
                }
                None => {
                    return Err(invalid(
                        "a database's URL is not written to a host's file",
                        format!("give it in {DATABASE_VARIABLE}, here and to the host"),
                    ));
                }
            }
        }
        for (option, name) in [("--tenant", &options.tenant), ("--agent", &options.agent)] {
            if name != DEFAULT_NAME {
                add(option, name.clone());
            }
        }
        if let Some(file) = &options.operator.ca_file {
            add("--ca-file", absolute(file)?);
        }
        Ok(Self {
            program: absolute(&program()?)?,
            options: words,
            variables,
            longest_call: specs.filter_map(|spec| spec.timeout).fold(0.0, f64::max),
        })
    }

    /// The keys of our entry and their values. What the user has added to `present` stays.
    pub fn settings(&self, host: Host, present: &Value) -> Vec<(Vec<String>, Value)> {
        let mut settings = Vec::new();
        let mut set = |keys: &[&str], value: Value| {
            settings.push((keys.iter().map(|key| (*key).to_owned()).collect(), value));
        };
        let args = self.args(present);
        match host {
            Host::ClaudeCode | Host::Vscode => set(&["type"], json!("stdio")),
            Host::Opencode => set(&["type"], json!("local")),
            _ => {}
        }
        if host == Host::Opencode {
            let words = [self.program.clone()].into_iter().chain(args);
            set(&["command"], words.collect());
        } else {
            set(&["command"], json!(self.program));
            set(&["args"], json!(args));
        }
        let missing = self.variables.iter();
        let missing = missing.filter(|name| present["env"].get(name.as_str()).is_none());
        match host {
            Host::Codex => {
                let mut names = present["env_vars"].as_array().cloned().unwrap_or_default();
                let new = missing
                    .map(|name| json!(name))
                    .filter(|n| !names.contains(n));
                names.extend(new.collect::<Vec<_>>());
                if !names.is_empty() {
                    set(&["env_vars"], names.into());
                }
            }
            Host::Gemini => {
                missing.for_each(|name| set(&["env", name], json!(format!("${{{name}}}"))))
            }
            Host::Cursor | Host::Vscode | Host::Windsurf | Host::Cline => {
                missing.for_each(|name| set(&["env", name], json!(format!("${{env:{name}}}"))));
            }
            // These pass on their whole environment, or have no way to name a variable.
            Host::ClaudeCode | Host::Opencode | Host::Zed | Host::ClaudeDesktop => {}
        }
        // The host's own limit would cut short a call that the server's spec allows.
        let limit = match host {
            Host::Codex => Some(("tool_timeout_sec", 60.0)),
            Host::Cline | Host::Opencode => Some(("timeout", 60.0)),
            Host::Gemini => Some(("timeout", 600.0)),
            _ => None,
        };
        if let Some((key, usual)) = limit
            && self.longest_call > usual
            && present.get(key).is_none()
        {
            let count = self.longest_call * host.timeout_scale().unwrap_or(1.0);
            set(&[key], json!(count.ceil() as u64));
        }
        settings
    }

    /// Says so if the host cannot be made to pass on a variable.
    pub fn warning(&self, host: Host) -> Option<String> {
        let names: Vec<_> = self.variables.iter().map(String::as_str).collect();
        (host == Host::ClaudeDesktop && !names.is_empty()).then(|| {
            format!(
                "{host} cannot pass variables on; give the values of {} in this entry's `env`",
                names.join(", ")
            )
        })
    }

    fn args(&self, present: &Value) -> Vec<String> {
        let words = present["args"].as_array().or(present["command"].as_array());
        let words = words.into_iter().flatten().filter_map(Value::as_str);
        let mut theirs = words.skip_while(|word| *word != "stdio").skip(1);
        let mut args = vec!["stdio".to_owned()];
        args.extend(self.options.iter().cloned());
        while let Some(word) = theirs.next() {
            match word.split_once('=') {
                None if OUR_OPTIONS.contains(&word) => _ = theirs.next(),
                Some((option, _)) if OUR_OPTIONS.contains(&option) => {}
                _ => args.push(word.to_owned()),
            }
        }
        args
    }
}

/// This program's path. A link on `PATH` is preferred, since it survives an upgrade.
fn program() -> Result<PathBuf> {
    let running = std::env::current_exe().map_err(|why| {
        invalid(
            format!("cannot tell where mcpkeep is: {why}"),
            "add the entry by hand",
        )
    })?;
    let search_path = var_os("PATH").unwrap_or_default();
    let real = running.canonicalize().ok();
    let link = std::env::split_paths(&search_path)
        .map(|folder| folder.join(format!("mcpkeep{}", consts::EXE_SUFFIX)))
        .find(|path| path.is_absolute() && real.is_some() && path.canonicalize().ok() == real);
    Ok(link.unwrap_or(running))
}

fn absolute(path: &Path) -> Result<String> {
    absolute_text(path).ok_or_else(|| {
        let message = format!("{} cannot be written as an absolute path", path.display());
        invalid(message, "use a path that is valid Unicode")
    })
}
