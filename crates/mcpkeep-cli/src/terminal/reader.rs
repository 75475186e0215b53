//! Hints in the words of the command line: an action is a command, and a setting is an option.

use mcpkeep::DEFAULT_NAME;
use mcpkeep::hint::{Action, Reader, Subject};

/// Words hints for a person who runs commands on one tenant's agent.
#[derive(Clone, Default)]
pub struct TerminalReader {
    /// The `--tenant` and `--agent` options that a suggested command needs.
    scope: String,
    /// Whether sign-in links lead to a running `serve`.
    pub has_public_url: bool,
}

impl TerminalReader {
    pub fn new(tenant: &str, agent: &str, has_public_url: bool) -> Self {
        let options = [("--tenant", tenant), ("--agent", agent)].into_iter();
        let scope = options
            .filter(|(_, name)| *name != DEFAULT_NAME)
            .map(|(option, name)| format!(" {option} {}", quoted(name)))
            .collect();
        Self {
            scope,
            has_public_url,
        }
    }

    /// `mcpkeep WORDS` for this agent, in backticks.
    pub fn command(&self, words: &str) -> String {
        format!("`mcpkeep {words}{}`", self.scope)
    }
}

impl Reader for TerminalReader {
    fn action(&self, action: Action, subject: &Subject) -> Option<String> {
        let name = match subject.server.as_str() {
            "" => "NAME",
            name => name,
        };
        let on = |verb, rest| format!("`mcpkeep {verb} {name}{}{rest}`", self.scope);
        let run = |verb| format!("run {}", on(verb, ""));
        Some(match action {
            Action::SignIn => run("login"),
            Action::SignInAgain => format!("run {}", on("login", " --force")),
            Action::SignOut => run("logout"),
            Action::GiveToken => format!("give a token with {}", on("login", " --token-stdin")),
            Action::Reconnect => run("reconnect"),
            Action::Enable => run("enable"),
            Action::Approve => run("approve") + " to see the difference",
            Action::Decide => format!("run {} to decide it", self.command("approvals")),
            Action::ListApprovals => format!("run {}", self.command("approvals")),
            Action::ListCalls => format!("run {}", self.command("calls")),
            Action::Edit => format!("repeat {}", on("add", " URL")),
            Action::Replace => "add it again with --replace".to_owned(),
            Action::Remove => run("remove"),
            Action::Diagnose => run("doctor") + " to see which step fails",
            Action::ShowLogs => run("logs") + " to see what it printed",
            Action::ListTools => run("tools") + " to see the tools and their arguments",
            Action::ListServers => format!("run {} to see the servers", self.command("list")),
            Action::Prune => "apply with --prune".to_owned(),
            _ => return None,
        })
    }

    fn field(&self, name: &str) -> Option<String> {
        Some(match name {
            "command" => "a command, which goes after `--`".to_owned(),
            name => option(name.trim_start_matches("oauth.")),
        })
    }

    fn setting(&self, name: &str) -> Option<String> {
        Some(option(name))
    }
}

/// The option for a spec's field or a manager's setting. Most have the same name.
fn option(name: &str) -> String {
    let option = match name {
        "allowed_returns" => "allow-return-to",
        "client_secret" => "client-secret-env",
        "extra_params" => "oauth-param K=V",
        "grant_type" => "client-credentials",
        "headers" => "header",
        "keyless_tenant" => "no-auth",
        "private_key" => "private-key-env",
        "root_certificates" => "ca-file",
        "scopes" => "scope",
        name => name,
    };
    format!("--{}", option.replace('_', "-"))
}

/// `word` as one argument for a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@/:".contains(c);
    match word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
