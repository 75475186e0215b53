//! The settings that make a host start mcpkeep, for one server or for a whole agent.

use std::collections::BTreeSet;
use std::env::var_os;
use std::path::Path;

use mcpkeep::{DEFAULT_NAME, Result, ServerName};
use mcpkeep_core::References;
use serde_json::{Value, json};

use crate::args::Options;
use crate::args::values::absolute_text;
use crate::error::invalid;
use crate::hosts::places::Folders;
use crate::hosts::{Host, Stored};

/// The options that every install rewrites. Each takes a value.
const OUR_OPTIONS: [&str; 8] = [
    "--only",
    "--except",
    "--host",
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
/// Every host passes the first four on, and mcpkeep knows the others itself.
const ALWAYS_KNOWN: [&str; 6] = [
    "HOME",
    "PATH",
    "USER",
    "SHELL",
    "userHome",
    "workspaceFolder",
];
const DATABASE_VARIABLE: &str = "MCPKEEP_DATABASE_URL";
const PASSWORD_VARIABLE: &str = "PGPASSWORD";

/// The keys below an entry, each with its value.
pub type Settings = Vec<(Vec<String>, Value)>;

#[derive(Clone)]
pub struct Launch {
    program: String,
    options: Vec<String>,
    /// Only names are ever written, never values.
    variables: BTreeSet<String>,
    /// The longest that a server's spec lets a call take, in seconds.
    longest_call: f64,
}

impl Launch {
    /// What every entry for this store and agent has.
    pub fn new(options: &Options, agent: &str, folders: &Folders, program: &Path) -> Result<Self> {
        let own = OUR_VARIABLES
            .split(' ')
            .filter(|name| var_os(name).is_some());
        let mut variables: BTreeSet<_> = own.map(str::to_owned).collect();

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
        for (option, name) in [("--tenant", options.tenant.as_str()), ("--agent", agent)] {
            if name != DEFAULT_NAME {
                add(option, name.to_owned());
            }
        }
        if let Some(file) = &options.operator.ca_file {
            add("--ca-file", absolute(file)?);
        }
        Ok(Self {
            program: absolute(program)?,
            options: words,
            variables,
            longest_call: 0.0,
        })
    }

    /// For an entry that relays one server.
    pub fn only(&self, server: &Stored) -> Self {
        let mut launch = self.clone();
        launch
            .options
            .splice(..0, ["--only".to_owned(), server.name.to_string()]);
        launch.pass_variables_of(server);
        launch
    }

    /// For the general entry, which is `present` now. It serves all but the host's `own` servers.
    /// One that was left out stays so, since the user may have deleted its entry to be rid of it.
    pub fn general(
        &self,
        host: Host,
        stored: &[Stored],
        own: &BTreeSet<ServerName>,
        present: &Value,
    ) -> Self {
        let mut launch = self.clone();
        let words: Vec<_> = stdio_words(present)
            .flat_map(|word| word.splitn(2, '='))
            .collect();
        let earlier = words.windows(2).filter(|pair| pair[0] == "--except");
        let mut excepted: BTreeSet<_> = earlier.map(|pair| pair[1]).collect();
        let stored_names = || stored.iter().map(|server| &server.name);
        excepted.extend(
            stored_names()
                .filter(|name| own.contains(*name))
                .map(ServerName::as_str),
        );
        for server in stored
            .iter()
            .filter(|server| !excepted.contains(server.name.as_str()))
        {
            launch.pass_variables_of(server);
            let timeout = server.spec.as_ref().ok().and_then(|spec| spec.timeout);
            launch.longest_call = launch.longest_call.max(timeout.unwrap_or_default());
        }
        let moved = host.folder_variable().filter(|name| var_os(name).is_some());
        launch.variables.extend(moved.map(str::to_owned));
        launch.options.extend(["--host".to_owned(), host.id()]);
        let excepted = excepted.into_iter().flat_map(|name| ["--except", name]);
        launch.options.extend(excepted.map(str::to_owned));
        launch
    }

    fn pass_variables_of(&mut self, server: &Stored) {
        let names = server
            .spec
            .iter()
            .flat_map(|spec| References::of(spec).variables);
        let must_be_passed = |name: &String| {
            !ALWAYS_KNOWN.contains(&name.as_str())
                && !name.to_ascii_uppercase().starts_with("MCPKEEP_")
        };
        self.variables.extend(names.filter(must_be_passed));
    }

    /// Why mcpkeep could not open its store when this host starts it.
    pub fn obstacle(&self, host: Host) -> Option<String> {
        let mut needed = ["MCPKEEP_MASTER_KEY", DATABASE_VARIABLE].into_iter();
        let name =
            needed.find(|name| host == Host::ClaudeDesktop && self.variables.contains(*name))?;
        Some(format!("{host} cannot pass {name} on to mcpkeep"))
    }

    /// The keys of the entry and their values. What the user has added to `present` stays.
    pub fn settings(&self, host: Host, present: &Value) -> Settings {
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
            Host::Cursor | Host::Vscode | Host::Windsurf => {
                missing.for_each(|name| set(&["env", name], json!(format!("${{env:{name}}}"))));
            }
            // These pass on their whole environment, or have no way to name a variable.
            Host::ClaudeCode | Host::Opencode | Host::Zed | Host::Cline | Host::ClaudeDesktop => {}
        }
        // The host's own limit would cut short a call that the server's spec allows.
        let limit = match host {
            Host::Codex => Some(("tool_timeout_sec", 60.0)),
            Host::Cline | Host::Opencode | Host::Zed => Some(("timeout", 60.0)),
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
        let mut theirs = stdio_words(present);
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

/// The words after `stdio` in an entry's command line.
pub fn stdio_words(entry: &Value) -> impl Iterator<Item = &str> {
    let words = entry["args"].as_array().or(entry["command"].as_array());
    let words = words.into_iter().flatten().filter_map(Value::as_str);
    words.skip_while(|word| *word != "stdio").skip(1)
}

fn absolute(path: &Path) -> Result<String> {
    absolute_text(path).ok_or_else(|| {
        let message = format!("{} cannot be written as an absolute path", path.display());
        invalid(message, "use a path that is valid Unicode")
    })
}
